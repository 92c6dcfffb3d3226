#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <toml++/toml.h>

#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

toml::table parsed_toml(const std::string& text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Failure(
        Diagnostic{.rule = "input.syntax",
                   .message = fmt::format("this is not valid TOML: {}", error.description()),
                   .help = "check the brackets and quotes on this line",
                   .line = static_cast<int>(error.source().begin.line)});
  }
}

Json toml_value(const toml::node& node) {
  if (const auto* word = node.as_string()) return typed(word->get());
  std::ostringstream json;
  json << toml::json_formatter(node);
  return Json::parse(json.str(), nullptr, false);
}

/// toml++ counts columns in characters.
size_t offset_of(const toml::source_position& position, const std::vector<size_t>& line_starts,
                 const std::string& text) {
  size_t at = line_starts.at(position.line - 1);
  for (size_t column = 1; column < position.column && at < text.size();) {
    if ((text[++at] & 0xC0) != 0x80) ++column;
  }
  return at;
}

}  // namespace

Source read_toml(const std::string& text) {
  const toml::table document = parsed_toml(text);
  std::vector<size_t> line_starts{0};
  for (size_t at = 0; (at = text.find('\n', at)) != text.npos;) line_starts.push_back(++at);

  Source source;
  std::vector<std::pair<const toml::table*, std::string>> pending{{&document, ""}};
  for (size_t next = 0; next < pending.size(); ++next) {
    const auto [table, path] = pending[next];
    for (const auto& [key, node] : *table) {
      const std::string name = path + std::string(key.str());
      if (const auto* section = node.as_table()) {
        pending.emplace_back(section, name + ".");
        continue;
      }
      const toml::source_position place = key.source().begin;
      source.key_offsets.emplace(name, offset_of(place, line_starts, text));
      source.settings.push_back({name, toml_value(node), static_cast<int>(place.line)});
    }
  }
  std::ranges::stable_sort(source.settings, {}, &Setting::line);
  return source;
}

}  // namespace meshwright::interop
