#include "tests/fuzz/targets.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <map>

#include <unistd.h>

#include "npuc/quantize.h"
#include "serializer/arrays/labels.h"
#include "serializer/arrays/sample_reader.h"
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/running.h"

namespace npuc::fuzz {
namespace {

namespace fs = std::filesystem;

// By hashes, or the fuzzer learns the words that are compared, and puts them into names, which messages quote.
bool is_internal_error(std::string_view message) {
  constexpr std::string_view kWords = "internal error: ";
  const std::hash<std::string_view> hash;
  for (size_t at = 0; at < message.size(); ++at) {
    if (message[at] == kWords[0] && hash(message.substr(at, kWords.size())) == hash(kWords)) return true;
  }
  return false;
}

class Scratch {
 public:
  Scratch() { fs::create_directories(folder_); }
  ~Scratch() { fs::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ / name; }

  std::string write(const std::string& name, Bytes bytes) const {
    std::ofstream(path(name), std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    return path(name);
  }

 private:
  fs::path folder_ = fs::temp_directory_path() / ("npuc-fuzz-" + std::to_string(getpid()));
};

const Scratch& scratch() {
  static const Scratch kScratch;
  return kScratch;
}

template <class Work>
void may_refuse(Work work) {
  try {
    work();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (is_internal_error(message)) throw Finding(error.what());
    const auto is_control = [](unsigned char letter) { return letter < ' ' && letter != '\n'; };
    if (std::ranges::any_of(message, is_control)) throw Finding("a control code in: " + std::string(message));
  }
}

// What npuc wrote, it must read.
template <class Work>
auto must_accept(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Finding(std::string("its own output is refused: ") + error.what());
  }
}

void describe(const CompiledModel& model) {
  model.to_text();
  model.to_json();
}

// The input's length picks the options, so that a finding needs nothing but its bytes.
void model(Bytes input) {
  const size_t variant = input.size();
  const SourceModel source = SourceModel::from_bytes(input);
  CompileOptions options;
  options.target = variant % 5 == 0 ? "v68" : "v73";
  options.max_memory = kMemoryLimit;
  options.quantize_io = options.int32_io = variant % 11 == 0;
  const Compilation compilation = compile(source, options);
  compilation.to_text(true);
  compilation.to_json();
  const CompiledModel loaded = must_accept([&] { return CompiledModel::from_bytes(compilation.model().to_bytes()); });
  may_refuse([&] { compilation.save({.onnx = "/dev/null"}); });
  run_with_two_kernels(loaded, variant);
  if (variant % 3 != 0 || !is_quick(loaded)) return;

  constexpr std::array kSchemes = {"8a8w", "16a8w", "16a16w", "16a4w-block"};
  QuantizeOptions settings;
  settings.scheme = kSchemes[variant / 3 % kSchemes.size()];
  settings.ranges = "minmax";
  settings.threads = 1;
  const DataFunction data = [&](int64_t index) {
    return index == 0 ? std::optional(seeded_inputs(loaded)) : std::nullopt;
  };
  const SourceModel quantized = quantize(source, data, settings).model();
  must_accept([&] { return compile(quantized); });
}

void context(Bytes input) {
  may_refuse([&] { CompiledModel::from_bytes(input); });
  const CompiledModel loaded = CompiledModel::from_bytes(with_right_checksums(input).bytes());
  describe(loaded);
  run_with_two_kernels(loaded, input.size() / 64 + (input.empty() ? 0 : std::to_integer<size_t>(input.back())));
}

void read_samples(const std::string& path, size_t variant) {
  const NamedType x{"x", {DataType::kFloat32, {2, 3}}};
  const NamedType quantized{"x", {DataType::kUInt8, {2, 3}, Encoding::per_tensor(DataType::kUInt8, 0.1F, 3)}};
  const NamedType ids{"ids", {DataType::kInt64, {1, 2}}};
  for (const std::vector<NamedType>& inputs : {std::vector{x}, {quantized}, {ids}, {x, ids}}) {
    may_refuse([&] {
      SampleReader reader({path}, variant % 5 == 0, {{inputs, {}}});
      while (reader.samples_read() < 100 && reader.next()) reader.warnings();
    });
  }
}

// NumPy's files are known by their contents, whatever their names.
void tensor(Bytes input) {
  const std::string path = scratch().write(input.size() % 8 == 0 && input.size() < 100 ? "a.raw" : "a.pb", input);
  read_samples(path, input.size());
  may_refuse([&] { read_labels(path); });
}

// A list names files to read, and a fuzzer has no business with the machine's.
bool may_leave_the_folder(Bytes list) {
  unsigned char previous = '\n';
  for (const std::byte byte : list) {
    const auto letter = std::to_integer<unsigned char>(byte);
    if (letter == 0) continue;  // As in UTF-16.
    const bool is_slash = letter == '/' || letter == '\\';
    if (is_slash && previous != '.' && std::isalnum(previous) == 0) return true;
    if (letter == '.' && previous == '.') return true;
    if (letter != '"') previous = letter;
  }
  return false;
}

void list(Bytes input) {
  if (may_leave_the_folder(input)) return;
  static const bool kHasFiles = [] {
    for (const char* name : {"x.raw", "a b.raw", "é.raw"}) scratch().write(name, std::vector<std::byte>(24));
    scratch().write("ids.raw", std::vector<std::byte>(8));
    return true;
  }();
  const std::string path = scratch().write("list.txt", input);
  if (kHasFiles) read_samples(path, input.size());
  may_refuse([&] { read_labels(path); });
}

void encodings(Bytes input) {
  static const SourceModel kSource = SourceModel::load("tests/calibrate/aimet/float.onnx");
  QuantizeOptions options;
  options.encodings = scratch().write("a.encodings", input);
  const Quantization quantization = quantize(kSource, std::nullopt, options);
  quantization.to_json();
  must_accept([&] { return compile(quantization.model()); });
}

}  // namespace

void exercise(std::string_view target, Bytes input) {
  static const std::map<std::string_view, void (*)(Bytes)> kTargets = {
      {"model", model}, {"context", context}, {"tensor", tensor}, {"list", list}, {"encodings", encodings}};
  may_refuse([&] { kTargets.at(target)(input); });
}

}  // namespace npuc::fuzz
