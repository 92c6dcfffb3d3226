#include <algorithm>
#include <cmath>
#include <utility>

#include "planner/base/diagnostic.h"
#include "planner/base/document.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

/// No framework nests its keys deeper, and an alias can make a mapping hold itself.
constexpr int kDeepestKey = 6;

}  // namespace

std::string_view value_at(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  size_t at = 0;
  for (int depth = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') at = std::min(text.find(letter, at + 1), text.size() - 1);
    depth += letter == '(' || letter == '[' || letter == '{' ? 1 : 0;
    depth -= letter == ')' || letter == ']' || letter == '}' ? 1 : 0;
    if (depth < 0 || (depth == 0 && (letter == ',' || letter == '\n'))) break;
  }
  text = text.substr(0, at);
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

Json typed(std::string_view text) {
  if (const auto number = parse_number(text)) {
    const bool is_whole = *number == std::trunc(*number) && std::abs(*number) < 0x1p53;
    return is_whole ? Json(std::llround(*number)) : Json(*number);
  }
  const std::string word = lower_case(text);
  return word == "true" || word == "false" ? Json(word == "true") : Json(text);
}

Json value_of(const YAML::Node& node, int depth) {
  if (node.IsScalar()) return typed(node.Scalar());
  if (node.IsNull() || depth == kDeepestKey) return nullptr;
  Json items = node.IsMap() ? Json::object() : Json::array();
  for (const auto& each : node) {
    if (node.IsMap()) {
      items[each.first.Scalar()] = value_of(each.second, depth + 1);
    } else {
      items.push_back(value_of(each, depth + 1));
    }
  }
  return items;
}

std::string json_literal(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : json_literal(value);
}

Source read_document(const std::string& text) {
  struct Mapping {
    const YAML::Node node;
    std::string path;
    int depth;
  };
  Source source;
  std::vector<Mapping> pending{{parse_document(text), "", 0}};
  for (size_t next = 0; next < pending.size(); ++next) {
    const auto [node, path, depth] = pending[next];
    for (const auto& entry : node) {
      const std::string name = path + entry.first.Scalar();
      source.key_offsets.emplace(name, entry.first.Mark().pos);
      if (entry.second.IsMap() && depth < kDeepestKey) {
        pending.push_back(
            {entry.second, entry.first.Scalar() == "<<" ? path : name + ".", depth + 1});
      } else if (!entry.second.IsNull()) {
        Json value = value_of(entry.second);
        const bool refers =
            value.is_string() && value.get<std::string>().find('$') != std::string::npos;
        source.settings.push_back({name, std::move(value), entry.first.Mark().line + 1, !refers});
      }
    }
  }
  // An anchor comes before the mappings that merge it, whose own keys thus win.
  std::ranges::stable_sort(source.settings, {}, &Setting::line);
  return source;
}

}  // namespace meshwright::interop
