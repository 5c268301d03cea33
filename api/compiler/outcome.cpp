#include "api/compiler/outcome.h"

#include <array>
#include <set>

namespace npuc {
namespace {

const char* kind_name(Remark::Kind kind) {
  // clang-format off
  switch (kind) {
    case Remark::Kind::kRewrite: return "rewrite";
    case Remark::Kind::kDeclined: return "declined";
    case Remark::Kind::kRepair: return "repair";
    case Remark::Kind::kFallback: return "fallback";
    case Remark::Kind::kMend: return "mend";
    case Remark::Kind::kWarning: break;
  }
  // clang-format on
  return "warning";
}

}  // namespace

// Most decisions are the same in every graph of a context, and are told once.
std::vector<Decision> to_decisions(const Report& report) {
  std::vector<Decision> decisions;
  std::set<std::pair<Sources, std::string>> told;
  for (const Remark& remark : report) {
    if (!told.emplace(remark.sources, remark.message).second) continue;
    decisions.push_back({kind_name(remark.kind), remark.topic, remark.sources, remark.message});
  }
  return decisions;
}

}  // namespace npuc
