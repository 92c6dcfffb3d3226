#include <fmt/format.h>

#include "planner/plan/rulebook.h"
#include "ui/commands/commands.h"
#include "ui/commands/diagnostic_text.h"
#include "ui/report/text.h"

namespace meshwright::cli {

std::string rules_command(const std::string& name, OutputFormat format) {
  const std::span<const Rule> rules = name.empty() ? rulebook() : rules_named(name);
  if (format == OutputFormat::json) {
    Json all = Json::array();
    for (const Rule& rule : rules) {
      all.push_back({{"rule", rule.name},
                     {"severity", name_of(rule.severity)},
                     {"summary", rule.summary},
                     {"effect", rule.effect},
                     {"text", rule.text}});
    }
    return Json{{"rules", all}}.dump() + "\n";
  }
  if (name.find('.') != std::string::npos) {
    const Rule& rule = rules.front();
    return fmt::format("{} ({})\n\n{}\n", rule.name, name_of(rule.severity), rule.text);
  }
  std::vector<Row> rows;
  for (const Rule& rule : rules) {
    rows.push_back({rule.name, std::string(name_of(rule.severity)), rule.summary});
  }
  return table(rows, "lll") + "\n`meshwright rules NAME` explains one.\n";
}

}  // namespace meshwright::cli
