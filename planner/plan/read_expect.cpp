
#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/plan/readers.h"
#include "planner/plan/rulebook.h"

namespace meshwright {
namespace {

std::vector<Field> items_of(const std::optional<std::vector<Field>>& list) {
  return list.value_or(std::vector<Field>{});
}

/// `0.4`, or `40%` as reports print it.
std::optional<double> read_share(const Field& field) {
  const auto text = field.scalar();
  if (!text) return std::nullopt;
  const bool in_percent = text->ends_with('%');
  const auto number = parse_number(text->substr(0, text->find_last_not_of("% ") + 1));
  const double share = number.value_or(-1) / (in_percent ? 100 : 1);
  if (share >= 0 && share <= 1) return share;
  field.reject("input.range", fmt::format("`{}` is no share from 0 to 1", field.key()),
               "write it like `0.4` or `40%`");
  return std::nullopt;
}

void read_expected_groups(const Field& field, Expect& expect) {
  Section section(field);
  const auto read = [&](std::string_view name, Group group) {
    const Field lists = section[name];
    if (!lists) return;
    if (!expect.groups.try_emplace(group).second) {
      lists.reject("input.duplicate_key", "`cp` is another name for `ring`", "keep one of them");
    }
    for (const Field& list : items_of(lists.list())) {
      std::vector<Rank>& ranks = expect.groups[group].emplace_back();
      for (const Field& item : items_of(list.list())) {
        ranks.push_back(item.integer(0, limits::kRanks - 1).value_or(0));
      }
    }
  };
  for (const Group group : every<Group>()) {
    if (group < kFirstInternalGroup) read(name_of(group), group);
  }
  read("cp", Group::ring);
  section.reject_unknown_keys();
}

void read_ignored(const Field& item, Expect& expect) {
  const auto name = item.text();
  if (!name) return;
  try {
    if (rules_named(*name).front().name.starts_with("input.")) {
      item.reject("input.value", fmt::format("{} cannot be ignored", quote(*name)),
                  "a file with such a fault cannot be read; remove it from `ignore`");
    }
    expect.ignore.push_back(lower_case(*name));
  } catch (const Failure& failure) {
    const Diagnostic& fault = failure.diagnostics().front();
    item.reject(fault.rule, fault.message, fault.help);
  }
}

}  // namespace

Expect read_expect(const Field& field) {
  Section section(field);
  Expect expect;
  expect.max_memory = section["max_memory"].quantity(Dimension::bytes, 0);
  expect.max_step_time = section["max_step_time"].quantity(Dimension::seconds, 0);
  expect.max_prefill = section["max_prefill"].quantity(Dimension::seconds, 0);
  expect.max_tpot = section["max_tpot"].quantity(Dimension::seconds, 0);
  expect.min_mfu = read_share(section["min_mfu"]);
  for (const Field& item : items_of(section["within_node"].one_or_more())) {
    if (const auto group = read_group(item)) expect.within_node.push_back(*group);
  }
  read_expected_groups(section["groups"], expect);
  for (const Field& item : items_of(section["checks"].one_or_more())) {
    if (const auto index = item.choice(kAreas)) expect.checks.emplace_back(kAreas[*index]);
  }
  for (const Field& item : items_of(section["ignore"].one_or_more())) {
    read_ignored(item, expect);
  }
  section.reject_unknown_keys();
  return expect;
}

}  // namespace meshwright
