// libFuzzer's entry points. NPUC_FUZZ_TARGET names the target; scripts/fuzz.sh drives it.

#include <cstdlib>

#include "tests/fuzz/mutators.h"

namespace {

std::string_view target() {
  static const char* const kName = std::getenv("NPUC_FUZZ_TARGET");
  return kName != nullptr ? kName : "model";
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  npuc::fuzz::exercise(target(), std::as_bytes(std::span(data, size)));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace npuc::fuzz;
  Dice dice(seed);
  const bool is_context = target() == "context";
  if ((is_context || target() == "model") && dice.below(3) > 0) {
    const std::string result =
        (is_context ? mutated_context : mutated_model)(std::as_bytes(std::span(data, size)), dice);
    if (!result.empty() && result.size() <= most) return result.copy(reinterpret_cast<char*>(data), most);
  }
  return LLVMFuzzerMutate(data, size, most);
}
}
#pragma GCC visibility pop
