#pragma once

#include <map>
#include <string>
#include <vector>

#include "npuc/device.h"
#include "npuc/estimate.h"
#include "npuc/validate.h"

namespace npuc {

struct Entry;

// The HTML report. Each result gives the sections that it knows, and the sections of several results make one page.
struct HtmlReport {
  std::map<std::string, std::string> sections;  // By the names below.
  std::vector<std::string> files_read;          // The page may replace none of them.

  static constexpr const char* kValidation = "validation";
  static constexpr const char* kQuantization = "quantization";
  static constexpr const char* kPartitions = "partitions";
  static constexpr const char* kPrecision = "precision";
  static constexpr const char* kDeviceCheck = "device check";
  static constexpr const char* kEstimate = "estimate";
  static constexpr const char* kDecisions = "decisions";

  // Where both have a section, the other's is kept.
  void add(const HtmlReport& other);

  // The sections alone, for a notebook.
  std::string body() const;

  // One page, which needs no other file.
  std::string page() const;
  void save(const std::string& path) const;
};

HtmlReport html_report(const Validation& validation);
HtmlReport html_report(const Quantization& quantization);
HtmlReport html_report(const Compilation& compilation);
HtmlReport html_report(const DeviceModel& device);
HtmlReport html_report(const Estimate& estimate);

// The partitions of the host's graphs, and each layer's precision.
HtmlReport html_report(const std::vector<Entry>& entries);

// A section that only says why it could not be made.
HtmlReport html_failure(const char* section, const std::string& reason);

}  // namespace npuc
