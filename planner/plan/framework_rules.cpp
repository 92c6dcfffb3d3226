#include "planner/plan/framework_rules.h"

#include <algorithm>
#include <mutex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/field.h"
#include "planner/job/framework.h"

namespace meshwright {
namespace {

std::vector<Condition> read_conditions(const Field& field) {
  std::vector<Condition> conditions;
  for (const Field& item : field.list().value_or(std::vector<Field>{}))
    conditions.emplace_back(item.text().value());
  return conditions;
}

FrameworkRule read_rule(const Field& field) {
  Section keys(field);
  FrameworkRule rule{std::string(kAreas.at(keys["area"].choice(kAreas).value())),
                     read_conditions(keys["when"]), Condition(keys["needs"].text().value()),
                     keys["help"].text().value(),
                     keys["warns"].boolean().value_or(false) ? Severity::warning : Severity::error};
  keys.reject_unknown_keys();
  return rule;
}

FrameworkRules read_rules(Framework framework) {
  Findings findings;
  Section keys(framework_file(framework, findings));
  FrameworkRules read{.offers = read_conditions(keys["offers"])};
  for (const Field& rule : keys["rules"].list().value_or(std::vector<Field>{})) {
    read.rules.push_back(read_rule(rule));
  }
  throw_if_errors(findings.diagnostics);
  return read;
}

}  // namespace

const FrameworkRules& rules_of(Framework framework) {
  static EnumTable<Framework, std::once_flag> read;
  static EnumTable<Framework, FrameworkRules> all;
  std::call_once(read[framework], [&] { all[framework] = read_rules(framework); });
  return all[framework];
}

bool breaks(const FrameworkRule& rule, const Plan& plan, const Layout& layout) {
  return !rule.needs.holds(plan, layout).value_or(true) &&
         std::ranges::all_of(rule.when, [&](const Condition& condition) {
           return condition.holds(plan, layout).value_or(false);
         });
}

Diagnostic diagnose(const FrameworkRule& broken, const Plan& plan, const Layout& layout) {
  std::vector<std::string> when;
  when.reserve(broken.when.size());
  for (const Condition& condition : broken.when) when.push_back(condition.text());
  const std::string key = fmt::format("layout.{}", broken.needs.subject());
  return {broken.area + ".framework", plan.lines.contains(key) ? key : "framework",
          fmt::format("{} needs `{}`{}, but {}", name_of(layout.framework), broken.needs.text(),
                      when.empty() ? "" : fmt::format(" where `{}`", fmt::join(when, "` and `")),
                      broken.needs.values(plan, layout)),
          broken.help, broken.severity};
}

void check_framework(const Plan& plan, const Layout& layout, Diagnostics& diagnostics) {
  for (const FrameworkRule& rule : rules_of(layout.framework).rules) {
    if (breaks(rule, plan, layout)) diagnostics.push_back(diagnose(rule, plan, layout));
  }
}

}  // namespace meshwright
