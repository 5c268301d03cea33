#include "api/cli/run_options.h"

#include "core/support/error.h"
#include "core/support/mapped_file.h"
#include "core/support/text.h"

namespace npuc::cli {

void add_session_options(Command& command, SessionOptions& options) {
  command.option("--kernels", "NAME", options.kernels,
                 "auto (the default), reference, or an instruction set: portable, avx2, avxvnni, avx512, "
                 "avx512vnni, neon, neondot.");
  add_precision_option(command, options.precision);
  add_threads_option(command, options.threads);
  add_memory_option(command, options.max_memory);
}

void add_precision_option(Command& command, Precision& precision) {
  const auto take_precision = [&precision](const std::string& text) {
    if (text != "fp32" && text != "fp16") fail_usage("--precision takes fp32 or fp16, not {}", quote(text));
    precision = text == "fp16" ? Precision::kFp16 : Precision::kFp32;
  };
  command.options.push_back({"--precision", "fp32|fp16",
                             fmt::format("With fp16, float tensors on the NPU are rounded to half, as HTP holds them. "
                                         "The default is {}.",
                                         precision == Precision::kFp16 ? "fp16" : "fp32"),
                             take_precision});
}

void add_threads_option(Command& command, int& threads) {
  command.count("--threads", threads, 0, "Threads to use. The default, 0, takes one for each CPU.");
}

void add_memory_option(Command& command, int64_t& max_memory) {
  command.bytes("--max-memory", max_memory, "Refuse a model whose tensors need more, such as 4G.");
}

Option& add_data_options(Command& command, std::string names, DataFiles& files, const std::string& purpose) {
  command.option(std::move(names), "[NAME=]PATH", files.paths,
                 purpose + ": .npz, .npy or .pb files, a folder of them, or an input_list.txt. Repeatable.");
  command.options.back().take = [&files](const std::string& path) { files.paths.push_back(rereadable(path)); };
  command.flag("--native-raw", files.native_raw, ".raw files hold each input's own type, rather than float32.");
  command.flag("--separate-streams", files.separate_streams, "State starts afresh with each file.");
  return command.options.end()[-3];
}

void add_state_option(Command& command, std::vector<StateLink>& links) {
  const auto take = [&links](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
      fail_usage("--state takes OUTPUT=INPUT, not {}", quote(text));
    }
    links.push_back({text.substr(0, equals), text.substr(equals + 1)});
  };
  command.options.push_back({"--state", "OUT=IN",
                             "Feed an output back as the next sample's input. It starts as the data has it, or as "
                             "zeros. Repeatable.",
                             take, false, true});
}

}  // namespace npuc::cli
