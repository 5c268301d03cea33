// Prints what one core can do each second, as JSON: multiply-adds of each kind, and bytes read from a buffer of the
// size given. A rate is 0 where this program knows no instruction for it.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include <sys/mman.h>

namespace {

// The best of many short tries, by the thread's own clock.
template <class Work>
double per_second(double amount, int tries, Work work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    const double start = now();
    work();
    best = std::max(best, amount / (now() - start));
  }
  return best;
}

// Twelve sums that do not wait for each other. `\n` stands for the number of a sum's register.
#define MULTIPLY_ADDS(in_one, instructions)                                                                      \
  per_second(12e5 * (in_one), 100, [] {                                                                          \
    asm volatile("vzeroall");                                                                                    \
    for (int i = 0; i < 100'000; ++i) asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr"); \
  })

struct Rates {
  double floats = 0;
  double bytes = 0;
  double shorts = 0;
};

Rates multiply_adds() {
  Rates rates;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw")) {
    rates.floats = MULTIPLY_ADDS(16, "vfmadd231ps %zmm14, %zmm15, %zmm\\n");
    rates.bytes = rates.shorts = MULTIPLY_ADDS(32, "vpmaddwd %zmm14, %zmm15, %zmm13; vpaddd %zmm13, %zmm\\n, %zmm\\n");
  } else if (__builtin_cpu_supports("avx2")) {
    rates.floats = MULTIPLY_ADDS(8, "vfmadd231ps %ymm14, %ymm15, %ymm\\n");
    rates.bytes = rates.shorts = MULTIPLY_ADDS(16, "vpmaddwd %ymm14, %ymm15, %ymm13; vpaddd %ymm13, %ymm\\n, %ymm\\n");
  }
  if (__builtin_cpu_supports("avx512vnni")) {
    rates.bytes = MULTIPLY_ADDS(64, "vpdpbusd %zmm14, %zmm15, %zmm\\n");
    rates.shorts = MULTIPLY_ADDS(32, "vpdpwssd %zmm14, %zmm15, %zmm\\n");
  }
#endif
  return rates;
}

// One word of every cache line, in huge pages. Cores differ in how many streams at once suit them, so it tries several.
double bytes_read(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  size = (size + kHugePage - 1) / kHugePage * kHugePage;
  auto* const buffer = static_cast<uint64_t*>(std::aligned_alloc(kHugePage, size));
  if (buffer == nullptr) return 0;
  madvise(buffer, size, MADV_HUGEPAGE);
  std::memset(buffer, 1, size);
  double best = 0;
  for (const size_t streams : {1, 2, 4, 8}) {
    const size_t words = size / sizeof(uint64_t) / streams;
    best = std::max(best, per_second(static_cast<double>(size), 8, [&] {
                      uint64_t sum = 0;
                      for (size_t at = 0; at < words; at += 8) {
                        for (size_t stream = 0; stream < streams; ++stream) sum += buffer[stream * words + at];
                      }
                      asm volatile("" : : "r"(sum) : "memory");
                    }));
  }
  std::free(buffer);
  return best;
}

}  // namespace

int main(int count, char** arguments) {
  const Rates rates = multiply_adds();
  std::printf("{\"float\": %g, \"8a8w\": %g, \"16a8w\": %g, \"read\": %g}\n", rates.floats, rates.bytes, rates.shorts,
              count > 1 ? bytes_read(std::strtoull(arguments[1], nullptr, 10)) : 0);
}
