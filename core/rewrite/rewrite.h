#pragma once

#include <string>
#include <variant>

#include "core/rewrite/patch.h"

// A rewrite is a function that looks at one node, and gives one of three answers:
//
//   RewriteResult fold_pad_into_conv(const Graph& graph, const Node& conv) {
//     if (it is about something else) return kNoMatch;
//     if (it would be wrong here) return decline("why");
//     Patch patch(graph, conv);
//     ...
//     return patch;
//   }
namespace npuc {

struct NoMatch {};
inline constexpr NoMatch kNoMatch;

struct Declined {
  std::string reason;
};

using RewriteResult = std::variant<NoMatch, Declined, Patch>;

template <class... Args>
Declined decline(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::vformat(format, fmt::make_format_args(args...))};
}

}  // namespace npuc
