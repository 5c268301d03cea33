#pragma once

#include <string>

#include "api/cli/command.h"
#include "npuc/device.h"

// The options of `compile` for the device file.
namespace npuc::cli {

struct DeviceArguments {
  std::string path;
  DataFiles data;
  bool skips_check = false;
  int check_seconds = 0;
  std::string fault_folder;

  // Refuses the options of the check without --emit-device.
  void require_consistent() const;
};

void add_device_options(Command& command, DeviceArguments& arguments);

// `options` has what comes from the command's other flags.
DeviceModel write_for_device(const Compilation& compilation, const DeviceArguments& arguments, DeviceOptions options);

}  // namespace npuc::cli
