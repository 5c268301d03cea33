#include "api/cli/python_command.h"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "core/support/error.h"
#include "core/support/text.h"
#include "runtime/executors/worker_process.h"

namespace npuc::cli {
namespace {

using nlohmann::json;

// The package that goes with this program is put first. The working directory is kept off the path, by -P.
constexpr const char* kStart = R"(
import sys
sys.path[:0] = [folder for folder in sys.argv[3:4] if folder not in sys.path]
try:
    from npuc._command import run
except ImportError as error:
    sys.exit(f"error: {sys.executable} cannot import npuc: {error}; NPUC_PYTHON names the Python that has it")
sys.exit(run(sys.argv[1], int(sys.argv[2])))
)";

// Python's module is in python/ beside the program of a build folder. An installed program is npuc/bin/npuc.
std::string folder_of_package() {
  std::error_code error;
  const std::filesystem::path built = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "python";
  return std::filesystem::exists(built / "npuc/_command.py", error) ? built.string() : "";
}

// JSON holds only Unicode, and a path is any bytes. So each byte is sent as the character of that number.
std::string widened(const std::string& bytes) {
  std::string text;
  for (const char each : bytes) {
    const auto byte = static_cast<unsigned char>(each);
    if (byte >= 0x80) text += static_cast<char>(0xC0 | (byte >> 6));
    text += byte >= 0x80 ? static_cast<char>(0x80 | (byte & 0x3F)) : each;
  }
  return text;
}

json widened(const json& value) {
  if (value.is_string()) return widened(value.get<std::string>());
  if (value.is_number_float() && !std::isfinite(value.get<double>()))
    fail_usage("an option takes a finite number, not {}", value.get<double>());
  if (!value.is_structured()) return value;
  json result = value.is_array() ? json::array() : json::object();
  for (const auto& [key, member] : value.items()) {
    (value.is_array() ? result.emplace_back() : result[widened(key)]) = widened(member);
  }
  return result;
}

template <class Options>
auto adder_of(json& keywords, const Options& options) {
  return [&keywords, &options]<class T>(const char* name, T Options::* field) {
    if (options.*field != Options{}.*field) keywords[name] = options.*field;
  };
}

// Python takes a dict, in which the order counts. A JSON object here would be sorted.
template <class Item>
void add_pairs(json& keywords, const char* name, const std::vector<Item>& items) {
  for (const auto& [key, value] : items) keywords[name]["$pairs"].push_back(json::array({key, value}));
}

}  // namespace

void add_keywords(json& keywords, const ModelOptions& options) {
  const auto add = adder_of(keywords, options);
  add("target", &ModelOptions::target);
  add("input_shapes", &ModelOptions::input_shapes);
  add("dims", &ModelOptions::dims);
  add("input_values", &ModelOptions::input_values);
  add("cut_from", &ModelOptions::cut_from);
  add("cut_to", &ModelOptions::cut_to);
  add("max_memory", &ModelOptions::max_memory);
}

void add_keywords(json& keywords, const CompileOptions& options) {
  add_keywords(keywords, static_cast<const ModelOptions&>(options));
  const auto add = adder_of(keywords, options);
  add("strict", &CompileOptions::strict);
  add("verify", &CompileOptions::verify);
  add("keep_io_copies", &CompileOptions::keep_io_copies);
  add("quantize_io", &CompileOptions::quantize_io);
  add("int32_io", &CompileOptions::int32_io);
  add("channels_last", &CompileOptions::channels_last);
  add("disabled_passes", &CompileOptions::disabled_passes);
  add("dump_ir", &CompileOptions::dump_ir);
  add("tune", &CompileOptions::tune);
  add_pairs(keywords, "state", options.state);
}

void add_keywords(json& keywords, const QuantizeOptions& options) {
  add_keywords(keywords, static_cast<const ModelOptions&>(options));
  const auto add = adder_of(keywords, options);
  add("scheme", &QuantizeOptions::scheme);
  add("ranges", &QuantizeOptions::ranges);
  add("percentile", &QuantizeOptions::percentile);
  add("rounding", &QuantizeOptions::rounding);
  add("bias_correction", &QuantizeOptions::bias_correction);
  add("block_size", &QuantizeOptions::block_size);
  add("encodings", &QuantizeOptions::encodings);
  add("threads", &QuantizeOptions::threads);
  add("verify", &QuantizeOptions::verify);
  add("disabled_passes", &QuantizeOptions::disabled_passes);
  add("dump_ir", &QuantizeOptions::dump_ir);
  add("find_state", &QuantizeOptions::find_state);
  add_pairs(keywords, "layers", options.layers);
  add_pairs(keywords, "state", options.state);
  if (options.target_sqnr) keywords["target_sqnr"] = *options.target_sqnr;
}

void add_keywords(json& keywords, const DataFiles& files) {
  const auto add = adder_of(keywords, files);
  add("native_raw", &DataFiles::native_raw);
  add("separate_streams", &DataFiles::separate_streams);
}

void add_keywords(json& keywords, const DeviceArguments& device) {
  const auto add = adder_of(keywords, device);
  add("check_seconds", &DeviceArguments::check_seconds);
  add("emit_fault", &DeviceArguments::fault_folder);
  if (device.skips_check) keywords["check"] = false;
  if (!device.data.paths.empty()) keywords["data"] = device.data.paths;
}

void hand_over(const std::string& module, const json& request) {
  // In a file, since a list of samples can be longer than an argument may be.
  const std::string text = widened(request).dump();
  std::FILE* file = std::tmpfile();
  if (file == nullptr || std::fputs(text.c_str(), file) < 0 || std::fseek(file, 0, SEEK_SET) != 0)
    fail("cannot write a temporary file: {}", std::strerror(errno));

  std::vector<std::string> words = {worker_python(), "-P", "-c", kStart, module, std::to_string(fileno(file))};
  if (std::string folder = folder_of_package(); !folder.empty()) words.push_back(std::move(folder));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  fail("cannot start {}: {}; NPUC_PYTHON names the Python that has npuc", quote(words[0]), std::strerror(errno));
}

}  // namespace npuc::cli
