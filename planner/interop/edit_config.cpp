#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/interop/edits.h"
#include "planner/interop/lookup.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

/// A key and its value in a text.
struct Pair {
  size_t key;
  size_t sign;  ///< The `:` or `=`.
  size_t value;
  size_t end;
};

size_t indent_at(std::string_view text, size_t at) { return at - start_of_line(text, at); }

bool starts_line(std::string_view text, size_t at) {
  return is_blank_text(text.substr(start_of_line(text, at), indent_at(text, at)));
}

/// The end of the last line of a YAML block below a key: those indented further, and a list's.
size_t end_of_block(std::string_view text, size_t key, size_t end) {
  for (size_t line = start_of_next_line(text, end); line < text.size();
       line = start_of_next_line(text, line)) {
    const size_t letter = std::min(text.find_first_not_of(" \t", line), text.size());
    if (letter >= stop_of_line(text, line) || text[letter] == '#') continue;
    const bool is_item = text.substr(letter).starts_with("- ");
    if (letter - line + (is_item ? 1 : 0) <= indent_at(text, key)) break;
    end = stop_of_line(text, line);
  }
  return end;
}

std::optional<Pair> pair_at(std::string_view text, size_t key, bool is_toml) {
  const size_t sign = text.find(is_toml ? '=' : ':', key);
  if (sign == text.npos) return std::nullopt;
  size_t value = std::min(text.find_first_not_of(" \t", sign + 1), text.size());
  if (text.substr(value).starts_with('&')) {
    value =
        std::min(text.find_first_not_of(" \t", text.find_first_of(" \r\n", value)), text.size());
  }
  std::string_view written = value_at(text.substr(value));
  if (written.find_first_of("[{\"'") != 0) {
    written = written.substr(0, written.find_first_of("#\r"));
  } else if (const size_t comment = written.find(" #", written.find_last_of("]}\"'"));
             comment != text.npos) {
    written = written.substr(0, comment);
  }
  written = written.substr(0, written.find_last_not_of(" \t") + 1);
  if (!written.empty()) return Pair{key, sign, value, value + written.size()};
  return Pair{key, sign, sign + 1, is_toml ? sign + 1 : end_of_block(text, key, sign + 1)};
}

/// In JSON and TOML a word needs quotes, and in YAML it keeps those that the old value had.
std::string literal_of(const Json& value, bool quotes) {
  if (value.is_null()) return "true";
  if (!value.is_array()) return quotes ? json_literal(value) : text_of(value);
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(literal_of(item, quotes));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::vector<Edit> removals_of(std::string_view text, const Pair& pair) {
  const size_t next = std::min(text.find_first_not_of(" \t", pair.end), text.size());
  const bool has_comma = text.substr(next).starts_with(',');
  const size_t previous = text.find_last_not_of(" \t\r\n", pair.key - 1);
  if (!has_comma && pair.key > 0 && previous != text.npos && text[previous] == ',' &&
      text.substr(std::min(text.find_first_not_of(" \t\r\n", next), text.size()))
          .starts_with('}')) {
    return {{previous, pair.end, ""}};
  }
  const size_t rest =
      std::min(text.find_first_not_of(" \t", next + (has_comma ? 1 : 0)), text.size());
  if (starts_line(text, pair.key) && (rest == stop_of_line(text, next) || text[rest] == '#')) {
    return {{start_of_line(text, pair.key), start_of_next_line(text, pair.end), ""}};
  }
  return {{pair.key, rest, ""}};
}

/// `a.b: 1` as sections within sections: on one line, or for YAML's blocks below one another.
std::string nested_text(std::string_view path, const std::string& value, bool quotes,
                        const std::optional<std::string>& new_line) {
  const size_t dot = path.find('.');
  const std::string key = literal_of(std::string(path.substr(0, dot)), quotes);
  if (dot == path.npos) return fmt::format("{}: {}", key, value);
  if (!new_line) {
    return fmt::format("{}: {{{}}}", key, nested_text(path.substr(dot + 1), value, quotes, {}));
  }
  const std::string deeper = *new_line + "  ";
  return fmt::format("{}:{}{}", key, deeper,
                     nested_text(path.substr(dot + 1), value, quotes, deeper));
}

/// The keys directly in a section, the last first.
std::vector<size_t> keys_in(const std::string& section, const Source& source) {
  std::vector<size_t> keys;
  for (const auto& [name, offset] : source.key_offsets) {
    if (name.starts_with(section) && name.find('.', section.size()) == name.npos)
      keys.push_back(offset);
  }
  std::ranges::sort(keys, std::greater{});
  return keys;
}

std::vector<Edit> document_additions(const std::string& text, const Source& source,
                                     const Change& change) {
  std::string section = change.name.substr(0, change.name.rfind('.') + 1);
  while (!section.empty() && !source.key_offsets.contains(section.substr(0, section.size() - 1))) {
    section.erase(section.rfind('.', section.size() - 2) + 1);
  }
  const std::string_view path = std::string_view(change.name).substr(section.size());
  const bool quotes = Json::accept(text);
  const std::string value = literal_of(change.value, quotes);
  const std::string flat = nested_text(path, value, quotes, {});
  const auto new_line = [&](size_t key) {
    return line_break_of(text) + text.substr(start_of_line(text, key), indent_at(text, key));
  };

  std::vector<Edit> edits;
  for (const size_t key : keys_in(section, source)) {
    const auto pair = pair_at(text, key, false);
    if (!pair) continue;
    const size_t stop = stop_of_line(text, pair->end);
    const bool has_line = starts_line(text, key);
    if (has_line && !quotes) {
      edits.push_back({stop, stop, new_line(key) + nested_text(path, value, false, new_line(key))});
    }
    edits.push_back({pair->end, pair->end, "," + (has_line ? new_line(key) : " ") + flat});
  }
  // A section that is empty.
  const auto parent = source.key_offsets.find(section.substr(0, section.size() - 1));
  if (edits.empty() && parent != source.key_offsets.end()) {
    const auto pair = pair_at(text, parent->second, false);
    if (pair) edits.push_back({pair->sign + 1, pair->end, fmt::format(" {{{}}}", flat)});
  }
  return edits;
}

std::vector<Edit> toml_additions(const std::string& text, const Source& source,
                                 const Change& change) {
  const size_t dot = change.name.rfind('.');
  const std::string section = change.name.substr(0, dot + 1);
  const std::string line =
      fmt::format("{} = {}", change.name.substr(dot + 1), literal_of(change.value, true));
  const std::string line_break = line_break_of(text);
  std::vector<Edit> edits;
  for (const size_t key : keys_in(section, source)) {
    const auto pair = pair_at(text, key, true);
    if (!pair) continue;
    // What precedes the key is its indent, and for a dotted key its section.
    const size_t stop = stop_of_line(text, pair->end);
    edits.push_back(
        {stop, stop,
         fmt::format("{}{}{}", line_break,
                     text.substr(start_of_line(text, key), indent_at(text, key)), line)});
    edits.push_back({pair->end, pair->end, ", " + line});
  }
  const std::string header = fmt::format("[{}]", change.name.substr(0, dot));
  for (size_t at = 0; (at = text.find(header, at)) != text.npos; ++at) {
    edits.push_back({stop_of_line(text, at), stop_of_line(text, at), line_break + line});
  }
  edits.push_back({text.size(), text.size(),
                   fmt::format("{0}{1}{2}{1}{3}{1}", text.ends_with('\n') ? "" : line_break,
                               line_break, header, line)});
  return edits;
}

}  // namespace

std::vector<Edit> config_edits(const std::string& text, const Match& match, const Change& change) {
  const bool is_toml = match.language == Language::toml;
  // `section.*` stands for the whole section.
  const auto place = match.source.key_offsets.find(change.name.substr(0, change.name.rfind(".*")));
  if (place == match.source.key_offsets.end()) {
    if (change.kind == Change::remove) return {};
    return is_toml ? toml_additions(text, match.source, change)
                   : document_additions(text, match.source, change);
  }
  const auto pair = pair_at(text, place->second, is_toml);
  if (!pair) return {};
  if (change.kind == Change::remove) return removals_of(text, *pair);
  const bool quotes =
      is_toml || Json::accept(text) || text[pair->value] == '"' || text[pair->value] == '\'';
  const std::string value = literal_of(change.value, quotes);
  return {{pair->value, pair->end, pair->value == pair->sign + 1 && !quotes ? " " + value : value}};
}

}  // namespace meshwright::interop
