#include "api/compiler/html_report.h"

#include <array>

#include <frame_generated.h>

#include "core/support/error.h"
#include "core/support/output_files.h"

namespace npuc {
namespace {

struct Section {
  const char* name;
  std::string_view title;
  std::string_view if_absent;  // Said only where a reader might take silence for a pass.
};

constexpr auto kSections = std::to_array<Section>({
    {HtmlReport::kValidation, "", ""},
    {HtmlReport::kQuantization, "Quantization", ""},
    {HtmlReport::kPartitions, "Partitions", ""},
    {HtmlReport::kPrecision, "Precision of each layer", ""},
    {HtmlReport::kDeviceCheck, "Device check",
     "No device file was checked for this page. <code>npuc compile --emit-device FILE --html FILE</code> adds the "
     "check; so does the result of <code>save_for_device</code>, given to <code>save_html</code>."},
    {HtmlReport::kEstimate, "Estimate",
     "No estimate was made for this page. The same command adds one; so does the result of "
     "<code>npuc.estimate</code>."},
    {HtmlReport::kDecisions, "Repairs, mends, fallbacks and warnings", ""},
});

std::string joined(const HtmlReport& report, bool names_the_absent) {
  std::string html;
  for (const Section& section : kSections) {
    const auto found = report.sections.find(section.name);
    const bool is_absent = found == report.sections.end();
    if (is_absent && (!names_the_absent || section.if_absent.empty())) continue;
    if (!section.title.empty()) html += fmt::format("<h2>{}</h2>\n", section.title);
    html += is_absent ? fmt::format("<p class=\"soft\">{}</p>\n", section.if_absent) : found->second;
  }
  return html;
}

}  // namespace

void HtmlReport::add(const HtmlReport& other) {
  for (const auto& [name, html] : other.sections) sections[name] = html;
  files_read.insert(files_read.end(), other.files_read.begin(), other.files_read.end());
}

std::string HtmlReport::body() const { return joined(*this, false); }

std::string HtmlReport::page() const {
  constexpr std::string_view kPlace = "/*BODY*/";
  std::string page = kFrame;
  return page.replace(page.find(kPlace), kPlace.size(), joined(*this, true));
}

void HtmlReport::save(const std::string& path) const {
  OutputFiles files(files_read);
  files.open(path).write(page());
  files.commit();
}

}  // namespace npuc
