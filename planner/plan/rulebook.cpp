#include "planner/plan/rulebook.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/job/expect.h"

namespace meshwright {
namespace {

constexpr std::string_view kHeading = "\n### `";
constexpr std::string_view kEffect = "**On a cluster:** ";

std::string first_paragraph(std::string_view text) {
  std::string paragraph(text.substr(0, text.find("\n\n")));
  std::ranges::replace(paragraph, '\n', ' ');
  return paragraph;
}

/// `entry` goes from the rule's name to the next heading.
Rule parse_rule(std::string_view entry) {
  const std::string_view heading = entry.substr(0, entry.find('\n'));
  std::string_view body = entry.substr(entry.find_first_not_of('\n', heading.size()));
  body = body.substr(0, body.find_last_not_of('\n') + 1);
  const size_t effect = body.find(kEffect);
  return {std::string(heading.substr(0, heading.find('`'))),
          heading.ends_with("(warning)") ? Severity::warning : Severity::error,
          first_paragraph(body),
          effect == body.npos ? "" : first_paragraph(body.substr(effect + kEffect.size())),
          std::string(body)};
}

}  // namespace

std::span<const Rule> rulebook() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    std::string_view page = rules_page();
    for (size_t start = 0; (start = page.find(kHeading)) != page.npos;) {
      page.remove_prefix(start + kHeading.size());
      all.push_back(parse_rule(page.substr(0, page.find("\n##"))));
    }
    return all;
  }();
  return rules;
}

const Rule* find_rule(std::string_view name) {
  const auto found = std::ranges::find(rulebook(), name, &Rule::name);
  return found == rulebook().end() ? nullptr : &*found;
}

std::span<const Rule> rules_named(std::string_view name) {
  const std::string lower = lower_case(name);
  const auto matches = [&](const Rule& rule) {
    return rule.name == lower || rule.name.starts_with(lower + '.');
  };
  const auto first = std::ranges::find_if(rulebook(), matches);
  if (first != rulebook().end()) return {first, std::find_if_not(first, rulebook().end(), matches)};

  std::vector<std::string_view> known(kAreas.begin(), kAreas.end());
  for (const Rule& rule : rulebook()) known.emplace_back(rule.name);
  const auto nearest = nearest_word(name, known);
  throw Failure(Diagnostic{.rule = "input.value",
                           .message = fmt::format("there is no rule or area {}", quote(name)),
                           .help = nearest ? fmt::format("did you mean `{}`?", *nearest)
                                           : "`meshwright rules` lists them"});
}

}  // namespace meshwright
