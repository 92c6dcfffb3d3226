#include "sim/record/script_rules.h"

#include <fmt/format.h>

#include "planner/base/spelling.h"

namespace meshwright {

std::vector<const nlohmann::json*> observed(const std::vector<Observation>& all,
                                            std::string_view what) {
  std::vector<const nlohmann::json*> heads;
  for (const Observation& each : all) {
    if (each.head.at("what") == what) heads.push_back(&each.head);
  }
  return heads;
}

std::string format_names(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 4;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostNames); ++i) {
    text += (i == 0 ? "" : i + 1 == names.size() ? " and " : ", ") + quote(names[i]);
  }
  if (names.size() > kMostNames) text += fmt::format(" and {} more", names.size() - kMostNames);
  return text;
}

}  // namespace meshwright
