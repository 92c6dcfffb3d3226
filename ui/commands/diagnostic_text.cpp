#include "ui/commands/diagnostic_text.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/files.h"
#include "planner/plan/rulebook.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kWidestLine = 160;
constexpr size_t kNowhere = std::string_view::npos;

std::string_view line_of(std::string_view source, int number) {
  for (int line = 1; line < number && !source.empty(); ++line) {
    source.remove_prefix(std::min(source.find('\n'), source.size() - 1) + 1);
  }
  return source.substr(0, source.find_first_of("\r\n"));
}

/// Where `word` stands as a key, bare or in quotes.
size_t find_key(std::string_view line, std::string_view word, size_t from) {
  for (size_t at = line.find(word, from); at != kNowhere; at = line.find(word, at + 1)) {
    const bool begins = at == 0 || std::string_view(" \t{,\"'").find(line[at - 1]) != kNowhere;
    const size_t next = line.find_first_not_of("\"' ", at + word.size());
    if (begins && next != kNowhere && line[next] == ':') return at;
  }
  return kNowhere;
}

/// The innermost part of a dotted key that is on the line.
std::string_view find_path(std::string_view line, std::string_view key) {
  std::string_view found = line.substr(0, 0);
  while (!key.empty()) {
    const std::string_view word = key.substr(0, key.find('.'));
    const size_t at = word.empty() ? kNowhere : find_key(line, word, found.data() - line.data());
    if (at != kNowhere) found = line.substr(at, word.size());
    key.remove_prefix(std::min(key.size(), word.size() + 1));
  }
  return found;
}

/// The line, from the key on if that is far along it, and carets under the key.
std::string excerpt(std::string_view raw, const Diagnostic& diagnostic) {
  std::string line = printable(raw);
  std::ranges::replace(line, '\t', ' ');
  const std::string_view key = find_path(line, diagnostic.key);
  const size_t at = key.data() - line.data();
  const bool is_far = at + key.size() > kWidestLine;
  const std::string_view shown = std::string_view(line).substr(is_far ? at : 0);
  const std::string_view dots = is_far ? "..." : "";
  const std::string number = fmt::to_string(diagnostic.line);
  std::string text = fmt::format("{} | {}{:.{}}\n", number, dots, shown, kWidestLine);
  if (key.empty()) return text;

  // Padding counts columns, where a size would count bytes.
  const std::string_view before = shown.substr(0, key.data() - shown.data());
  const size_t columns =
      before.size() + kWidestLine - fmt::format("{:{}}", before, kWidestLine).size();
  return text + fmt::format("{:{}} | {:{}}{}\n", "", number.size(), "", dots.size() + columns,
                            std::string(std::min(key.size(), kWidestLine), '^'));
}

/// With the line itself, if the file is on this machine.
std::string site_text(const CallSite& site) {
  std::string text =
      fmt::format(" --> {}:{}, {}\n", printable(site.file), site.line, format_ranks(site.ranks));
  const std::string source = head_of_file(site.file, limits::kFileBytes);
  std::string_view line = line_of(source, site.line);
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  if (!line.empty()) text += fmt::format("  | {:.{}}\n", printable(line), kWidestLine);
  return text;
}

}  // namespace

std::string_view name_of(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}

std::string_view effect_of(const Diagnostic& diagnostic) {
  const Rule* rule = find_rule(diagnostic.rule);
  return rule != nullptr ? std::string_view(rule->effect) : "";
}

std::vector<std::string> notes_of(const Diagnostic& diagnostic) {
  std::vector<std::string> notes;
  if (const auto effect = effect_of(diagnostic); !effect.empty()) {
    notes.push_back(fmt::format("on a cluster: {}", effect.substr(0, effect.size() - 1)));
  }
  notes.push_back("help: " + printable(diagnostic.help));
  return notes;
}

std::string as_text(const Diagnostics& diagnostics, std::string_view file,
                    std::string_view source) {
  const std::string lines = tidied(std::string(source));
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics) {
    const std::string number = diagnostic.line > 0 ? fmt::to_string(diagnostic.line) : "";
    const std::string margin(number.empty() && !diagnostic.sites.empty() ? 1 : number.size(), ' ');
    text += fmt::format("{}[{}]: {}\n", name_of(diagnostic.severity), diagnostic.rule,
                        printable(diagnostic.message));
    for (const CallSite& site : diagnostic.sites) text += site_text(site);
    if (!file.empty() && (diagnostic.sites.empty() || diagnostic.line > 0)) {
      text +=
          fmt::format("{}--> {}{}{}\n", margin, printable(file), number.empty() ? "" : ":", number);
    }
    if (const auto line = line_of(lines, diagnostic.line); diagnostic.line > 0 && !line.empty()) {
      text += excerpt(line, diagnostic);
    }
    for (const std::string& note : notes_of(diagnostic)) {
      text += fmt::format("{} = {}\n", margin, note);
    }
    text += '\n';
  }
  return text;
}

}  // namespace meshwright::cli
