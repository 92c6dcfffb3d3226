#include <algorithm>
#include <cctype>
#include <optional>
#include <ranges>

#include <fmt/format.h>

#include "planner/base/spelling.h"
#include "planner/interop/edits.h"
#include "planner/interop/lookup.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

struct Span {
  size_t start;
  size_t end;
};

bool is_in_comment(std::string_view text, size_t at) {
  const size_t start = start_of_line(text, at);
  const std::string_view before = text.substr(start, at - start);
  const size_t sign = before.find_first_not_of(" \t");
  return sign != before.npos && before[sign] == '#' && !before.starts_with("#SBATCH");
}

/// Where `word` stands whole, in either case. `joiners` continue a word, as letters and digits do.
std::vector<Span> occurrences(const std::string& text, const std::string& word,
                              std::string_view joiners) {
  const std::string haystack = lower_case(text);
  const std::string needle = lower_case(word);
  const auto continues = [&](size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 ||
                                joiners.find(text[at]) != joiners.npos);
  };
  std::vector<Span> spans;
  for (size_t at = 0; !word.empty() && (at = haystack.find(needle, at)) != text.npos; ++at) {
    const bool is_slurms_count = at >= 2 && text.compare(at - 2, 2, "-N") == 0;
    const bool is_argument = at > 0 && text[at - 1] == '$';
    if ((!continues(at - 1) || is_slurms_count) && !is_argument && !continues(at + word.size()) &&
        !is_in_comment(text, at)) {
      spans.push_back({at, at + word.size()});
    }
  }
  return spans;
}

/// Past blanks, and the backslashes that continue a line.
size_t next_word(std::string_view text, size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of(" \t", at), text.size());
    if (!text.substr(at).starts_with('\\') || stop_of_line(text, at) != at + 1) return at;
    at = start_of_next_line(text, at);
  }
}

/// The flag may itself be in quotes, so one that follows a letter ends the word.
size_t end_of_word(std::string_view text, size_t at) {
  const size_t start = at;
  while (at < text.size() && std::string_view(" \t\r\n);&|").find(text[at]) == text.npos) {
    const std::string_view rest = text.substr(at);
    const bool is_quote = rest[0] == '"' || rest[0] == '\'';
    if ((is_quote && at > start) || (rest[0] == '\\' && stop_of_line(text, at) == at + 1)) break;
    const bool nests = is_quote || rest.starts_with("${") || rest.starts_with("$(");
    at = std::min(nests ? shell::end_of_nest(text, at) : at + (rest[0] == '\\' ? 2 : 1),
                  text.size());
  }
  return at;
}

/// Each place where the setting is spelled, with its values.
std::vector<Span> places_of(const std::string& text, const Setting& setting) {
  std::vector<Span> spans = occurrences(text, setting.name, "_-.");
  for (auto& [start, end] : spans) {
    if (text[end] == '=') {
      end = end_of_word(text, end + 1);
      continue;
    }
    // A variable may hold several of its values.
    for (size_t i = 0; i < setting.value.size(); ++i) {
      const size_t word = next_word(text, end);
      if (word == end || text.compare(word, 2, "--") == 0 || end_of_word(text, word) == word) break;
      end = end_of_word(text, word);
    }
  }
  std::ranges::reverse(spans);  // The last one counts.
  return spans;
}

/// With its quotes, where it is an element of an array or an argument of its own.
Span with_quotes(std::string_view text, Span span) {
  const bool is_quoted = span.start > 1 && span.end < text.size() && text[span.start - 2] != '=' &&
                         text[span.start - 1] == text[span.end] &&
                         (text[span.end] == '"' || text[span.end] == '\'');
  return is_quoted ? Span{span.start - 1, span.end + 1} : span;
}

struct Surroundings {
  std::string_view before;
  std::string_view after;

  [[nodiscard]] bool is_continued() const { return after.ends_with('\\'); }
  [[nodiscard]] bool is_alone() const {
    return is_blank_text(before) &&
           is_blank_text(after.substr(0, after.size() - (is_continued() ? 1 : 0)));
  }
};

Surroundings surroundings_of(std::string_view text, Span span) {
  const size_t start = start_of_line(text, span.start);
  return {text.substr(start, span.start - start),
          text.substr(span.end, stop_of_line(text, span.end) - span.end)};
}

/// Where the line before ends in a backslash, if it does.
std::optional<size_t> continuation_before(std::string_view text, size_t at) {
  const size_t start = start_of_line(text, at);
  const size_t length = line_break_of(text).size() + 1;
  if (start < length || text[start - length] != '\\') return std::nullopt;
  return start - length;
}

Edit removal_of(std::string_view text, Span span) {
  span = with_quotes(text, span);
  const Surroundings around = surroundings_of(text, span);
  const auto after_last_letter = [&](size_t at) {
    return text.find_last_not_of(" \t", at - 1) + 1;
  };
  if (around.is_alone()) {
    const auto backslash = continuation_before(text, span.start);
    if (backslash && !around.is_continued()) return {after_last_letter(*backslash), span.end, ""};
    return {start_of_line(text, span.start), start_of_next_line(text, span.end), ""};
  }
  if (!is_blank_text(around.before) && after_last_letter(span.start) < span.start) {
    return {after_last_letter(span.start), span.end, ""};
  }
  return {span.start, std::min(text.find_first_not_of(" \t", span.end), text.size()), ""};
}

/// On a line of its own if the anchor is.
Edit insertion_after(std::string_view text, Span anchor, const std::string& flag) {
  anchor = with_quotes(text, anchor);
  const Surroundings around = surroundings_of(text, anchor);
  const bool has_comment = around.after.find(" #") != text.npos &&
                           is_blank_text(around.after.substr(0, around.after.find('#')));
  const std::string line = fmt::format("{}{}{}", line_break_of(text), around.before, flag);
  const size_t stop = stop_of_line(text, anchor.end);
  if (is_blank_text(around.before) && has_comment && !continuation_before(text, anchor.start)) {
    return {stop, stop, line};
  }
  if (!around.is_alone()) return {anchor.end, anchor.end, " " + flag};
  if (around.is_continued()) return {stop, stop, line + " \\"};
  return {anchor.end, anchor.end, continuation_before(text, anchor.start) ? " \\" + line : line};
}

/// The flag as it must be written where quotes are read, and inside a string where they are not.
std::vector<std::string> spellings_of(const Change& change) {
  const Json value = change.value == true && !change.name.starts_with('-') ? Json() : change.value;
  const std::string quoted = flag_text(change.name, value);
  std::string bare = flag_text(change.name, nullptr);
  for (const Json& item : value) bare += " " + text_of(item);
  return bare == quoted ? std::vector{quoted} : std::vector{quoted, bare};
}

/// Slurm reads its directives only up to the first command.
size_t first_command(std::string_view text) {
  size_t at = 0;
  for (; at < text.size(); at = start_of_next_line(text, at)) {
    const size_t letter = std::min(text.find_first_not_of(" \t", at), text.size());
    if (letter < stop_of_line(text, at) && text[letter] != '#') break;
  }
  // A comment just above a command is about that command.
  size_t start = at;
  while (start > 0) {
    const size_t previous = start_of_line(text, start - line_break_of(text).size());
    const std::string_view line = text.substr(previous);
    if (!line.starts_with('#')) return start;
    if (line.starts_with("#!") || line.starts_with("#SBATCH")) break;
    start = previous;
  }
  return at;
}

std::vector<Edit> variable_edits(const std::string& text, const Change& change) {
  if (change.kind == Change::add) {
    const size_t at = first_command(text);
    return {{at, at,
             fmt::format("export {}={}{}", change.name, shell::quoted(text_of(change.value)),
                         line_break_of(text))}};
  }
  std::vector<Edit> edits;
  for (Span span : places_of(text, {change.name})) {
    constexpr std::string_view kExport = "export ";
    if (surroundings_of(text, span).before.ends_with(kExport) &&
        is_blank_text(surroundings_of(text, span).after)) {
      span.start -= kExport.size();
    }
    edits.push_back(removal_of(text, span));
  }
  return edits;
}

/// The old value may stand after the flag, or in any assignment that leads to it.
std::vector<Edit> value_edits(const std::string& text, const Setting& setting,
                              const Change& change) {
  std::vector<Edit> edits;
  const auto words = [](const Json& value, bool quotes) {
    std::string all;
    for (const Json& item : value) {
      all += (all.empty() ? "" : " ") + (quotes ? shell::quoted(text_of(item)) : text_of(item));
    }
    return all;
  };
  const std::string bare = words(change.value, false);
  const std::string quoted = words(change.value, true);
  for (const auto [start, end] : occurrences(text, words(setting.value, false), "_.")) {
    const bool is_in_quotes = start > 0 && (text[start - 1] == '"' || text[start - 1] == '\'');
    if (quoted != bare && !is_in_quotes) edits.push_back({start, end, quoted});
    edits.push_back({start, end, bare});
  }
  for (const auto [start, end] : places_of(text, setting)) {
    if (text.substr(start, end - start).find('$') != text.npos) continue;
    for (const std::string& flag : spellings_of(change)) edits.push_back({start, end, flag});
  }
  return edits;
}

}  // namespace

std::vector<Edit> script_edits(const std::string& text, const Source& source, const Change& change,
                               std::span<const std::string> anchors) {
  const Lookup lookup(source);
  const Setting* setting = lookup.find(change.name);
  if (change.kind != Change::add && setting == nullptr) return {};
  if (change.kind == Change::set) {
    return setting->is_known ? value_edits(text, *setting, change) : std::vector<Edit>();
  }
  if (names_variable(change.name)) return variable_edits(text, change);

  std::vector<Edit> edits;
  if (change.kind == Change::remove) {
    for (const Span span : places_of(text, *setting)) edits.push_back(removal_of(text, span));
    return edits;
  }
  // Any of the program's flags will do at a pinch. A subcommand would take those after it.
  std::vector<const Setting*> beside;
  const bool is_subcommand = change.name.find(':') != change.name.npos;
  for (const std::string& name : is_subcommand ? anchors.first(0) : anchors) {
    beside.push_back(lookup.find(name));
  }
  for (const Setting& each : source.settings | std::views::reverse) beside.push_back(&each);
  for (const Setting* anchor : beside) {
    if (anchor == nullptr || !anchor->name.starts_with('-') || anchor->is_launchers) continue;
    for (const Span span : places_of(text, *anchor)) {
      for (const std::string& flag : spellings_of(change)) {
        edits.push_back(insertion_after(text, span, flag));
      }
    }
  }
  // A command that has no flag yet.
  size_t last = 0;
  for (int line = 1; line < source.line; ++line) last = start_of_next_line(text, last);
  const size_t stop = stop_of_line(text, last);
  edits.push_back({stop, stop, " " + spellings_of(change)[0]});
  return edits;
}

}  // namespace meshwright::interop
