#include "api/cli/device_options.h"

#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/mapped_file.h"

namespace npuc::cli {

void DeviceArguments::require_consistent() const {
  const bool tunes_check = !data.paths.empty() || check_seconds > 0;
  if (path.empty() && !data.paths.empty())
    fail_usage("--data is for the check of --emit-device; to quantize, give --calibration");
  if (path.empty() && (tunes_check || skips_check || !fault_folder.empty()))
    fail_usage("--no-check, --check-seconds and --emit-fault need --emit-device");
  if (skips_check && tunes_check)
    fail_usage("--data and --check-seconds are for the check, which --no-check leaves out");
}

void add_device_options(Command& command, DeviceArguments& arguments) {
  command.option("--emit-device", "FILE", arguments.path,
                 "Write the device file for the SoC of --target, checked in Qualcomm's simulator and mended.");
  command.option("--data", "[NAME=]PATH", arguments.data.paths,
                 "Check on these samples, rather than on calibration samples or seeded input. Repeatable.");
  command.options.back().take = [&data = arguments.data](const std::string& path) {
    data.paths.push_back(rereadable(path));
  };
  command.flag("--no-check", arguments.skips_check, "Write the device file without simulating it.");
  command.count("--check-seconds", arguments.check_seconds, 1, "Processor time for the check. The default is 300.");
  command.option("--emit-fault", "DIR", arguments.fault_folder,
                 "Write the ops of each fault that the check finds as a small ONNX file, with its inputs.");
}

DeviceModel write_for_device(const Compilation& compilation, const DeviceArguments& arguments, DeviceOptions options) {
  if (!arguments.data.paths.empty()) options.data = arguments.data;
  options.check = !arguments.skips_check;
  if (arguments.check_seconds > 0) options.check_seconds = arguments.check_seconds;
  options.emit_fault = arguments.fault_folder;
  Progress progress("s in Qualcomm's compiler and simulator");
  options.progress = [&](int64_t done, int64_t total) { progress.update(done, total); };
  return save_for_device(compilation, arguments.path, options);
}

}  // namespace npuc::cli
