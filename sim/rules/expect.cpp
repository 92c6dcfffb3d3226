#include <algorithm>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

std::string abridged(const std::vector<Rank>& ranks) {
  constexpr size_t kShown = 8;
  return fmt::format("[{}{}]",
                     fmt::join(std::span(ranks).first(std::min(kShown, ranks.size())), ", "),
                     ranks.size() > kShown ? ", ..." : "");
}

/// Neither the order of the groups nor that of their members matters.
std::vector<std::vector<Rank>> sorted(std::vector<std::vector<Rank>> groups) {
  for (std::vector<Rank>& group : groups) std::ranges::sort(group);
  std::ranges::sort(groups);
  return groups;
}

}  // namespace

void check_expected_groups(const Expect& expect, const Mesh& mesh, Diagnostics& diagnostics) {
  for (const auto& [group, listed] : expect.groups) {
    const auto wanted = sorted(listed);
    const auto built = sorted(mesh.groups(group));
    const auto [ours, theirs] = std::ranges::mismatch(built, wanted);
    if (ours == built.end() && theirs == wanted.end()) continue;
    diagnostics.push_back(
        {.rule = "expect.groups",
         .key = fmt::format("expect.groups.{}", name_of(group)),
         .message =
             fmt::format("the layout has {}, but {} was expected",
                         ours == built.end()
                             ? fmt::format("no more `{}` groups", name_of(group))
                             : fmt::format("the `{}` group {}", name_of(group), abridged(*ours)),
                         theirs == wanted.end() ? "none" : abridged(*theirs)),
         .help = "check `framework` and `layout.order`; `meshwright ranks` lists the groups",
         .ranks = ours == built.end() ? std::vector<Rank>{} : *ours});
  }
}

void check_budgets(const Expect& expect, const Job& job, const Cluster& cluster,
                   Diagnostics& diagnostics) {
  const Cost cost = explain(job, cluster).cost;
  const auto fail = [&](const std::string& rule, std::string message) {
    diagnostics.push_back({rule, rule, std::move(message),
                           "`meshwright explain` shows where it goes, and `meshwright plan` looks "
                           "for a better layout"});
  };
  if (expect.max_memory && cost.memory.reserved > *expect.max_memory) {
    fail("expect.max_memory",
         fmt::format("a rank of stage {} reserves {}, and the budget is {}", cost.memory.stage,
                     format_quantity(cost.memory.reserved, Dimension::bytes),
                     format_quantity(*expect.max_memory, Dimension::bytes)));
  }
  const auto limit = [&](const char* rule, std::optional<double> most, std::string_view what,
                         double seconds) {
    if (!most || seconds <= *most) return;
    fail(rule, fmt::format("{} is predicted to take {}, and the budget is {}", what,
                           format_quantity(seconds, Dimension::seconds),
                           format_quantity(*most, Dimension::seconds)));
  };
  limit("expect.max_step_time", expect.max_step_time, "a step", cost.time.step);
  if (cost.serving) {
    limit("expect.max_prefill", expect.max_prefill, "a prefill", cost.serving->prefill);
    limit("expect.max_tpot", expect.max_tpot, "each further token", cost.time.step);
  }
  if (expect.min_mfu && cost.mfu < *expect.min_mfu) {
    fail("expect.min_mfu", fmt::format("the predicted MFU is {:.1f}%, and the least is {:.1f}%",
                                       100 * cost.mfu, 100 * *expect.min_mfu));
  }
}

}  // namespace meshwright
