// The schema is not written down, but found out from the reader, so the two cannot drift apart. At
// each place of a plan, the reader is given a scalar, a list and a mapping in turn. What it asks of
// them is what the place accepts, and the keys and items that it asks for are the next places.

#include "planner/plan/schema.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <deque>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "planner/plan/readers.h"

namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;

/// Keys from the top. An empty one stands for the items of a list.
using Place = std::vector<std::string>;

constexpr std::string_view kNumber = R"([-+]?[0-9_.]+([eE][-+]?[0-9]+)?)";
constexpr auto kOff = names("off", "no", "false", "n");
constexpr auto kOn = names("on", "yes", "true", "y");

/// What the reader asks of `probe`, in a plan that has nothing else.
std::vector<Ask> asks_of(const YAML::Node& probe, const Place& place) {
  std::vector<YAML::Node> nested{probe};
  for (const std::string& key : place | std::views::reverse) {
    YAML::Node parent;
    if (!key.empty()) parent[key] = nested.back();
    // Three items, since the reader of an extent counts them first.
    for (int i = 0; key.empty() && i < 3; ++i) parent.push_back(nested.back());
    nested.push_back(parent);
  }
  std::vector<Ask> asks;
  Findings findings{.observer = [&](const YAML::Node& node, const Ask& ask) {
    if (node.is(probe)) asks.push_back(ask);
  }};
  Section top(Field(nested.back(), "", 1, findings));
  // No file lies below this folder, so a probe that is taken for a path opens nothing.
  read_sections(top, "/dev/null");
  return asks;
}

/// JSON Schema's patterns have no flag for this.
std::string in_any_case(std::string_view word) {
  std::string pattern;
  for (const unsigned char c : word) {
    pattern += std::isalpha(c) != 0 ? fmt::format("[{:c}{:c}]", std::tolower(c), std::toupper(c))
                                    : fmt::format("[{:c}]", c);
  }
  return pattern;
}

void add_type(Json& schema, std::string_view type) {
  if (std::ranges::count(schema["type"], Json(type)) == 0) schema["type"].push_back(type);
}

void describe_scalar(const Place& place, Json& schema) {
  std::vector<std::string> patterns;
  std::vector<std::string> words;
  const auto add_switch = [&](const auto& spellings) {
    add_type(schema, "boolean");
    for (const std::string_view word : spellings) patterns.push_back(in_any_case(word));
  };
  const std::vector<Ask> asks = asks_of(YAML::Node("1"), place);
  for (const Ask& ask : asks) {
    switch (ask.kind) {
      case Ask::text:
        add_type(schema, "number");
        patterns.emplace_back(R"([\s\S]*)");
        break;
      case Ask::boolean:
        add_switch(kOn);
        add_switch(kOff);
        break;
      case Ask::integer:
      case Ask::number:
        add_type(schema, ask.kind == Ask::integer ? "integer" : "number");
        schema["minimum"] =
            ask.kind == Ask::integer ? Json(std::llround(ask.least)) : Json(ask.least);
        schema["maximum"] =
            ask.kind == Ask::integer ? Json(std::llround(ask.most)) : Json(ask.most);
        patterns.emplace_back(kNumber);
        break;
      case Ask::quantity:
        add_type(schema, "number");
        schema["minimum"] = schema["maximum"] = 0;  // Only zero goes without a unit.
        schema["description"] = fmt::format("A number with a unit, like {}.", ask.words.front());
        patterns.push_back(fmt::format("0|{} *[A-Za-z/]+", kNumber));
        break;
      case Ask::choice:
        words.insert(words.end(), ask.words.begin(), ask.words.end());
        for (const std::string& word : ask.words) patterns.push_back(in_any_case(word));
        break;
      default: break;
    }
  }
  // A key that can be switched off is then not looked at any further.
  if (!asks.empty() && asks_of(YAML::Node("off"), place).empty()) add_switch(kOff);
  if (patterns.empty()) return;

  add_type(schema, "string");
  const Json pattern{{"pattern", fmt::format("^({})$", fmt::join(patterns, "|"))}};
  // Editors complete from `enum`.
  schema.update(words.empty() ? pattern : Json{{"anyOf", {Json{{"enum", words}}, pattern}}});
}

}  // namespace

Json plan_schema() {
  Json root{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "Meshwright plan"}};
  std::deque<std::pair<Place, Json::json_pointer>> pending(1);
  for (; !pending.empty(); pending.pop_front()) {
    const Place& place = pending.front().first;
    const Json::json_pointer& pointer = pending.front().second;
    Json& schema = root[pointer];
    schema["type"] = Json::array();
    const auto descend = [&](const std::string& key, const Json::json_pointer& to) {
      pending.emplace_back(place, to).first.push_back(key);
    };
    if (!place.empty()) {
      describe_scalar(place, schema);
      const auto asks = asks_of(YAML::Node(YAML::NodeType::Sequence), place);
      if (std::ranges::count(asks, Ask::list, &Ask::kind) > 0) {
        add_type(schema, "array");
        descend("", pointer / "items");
      }
    }
    for (const Ask& ask : asks_of(YAML::Node(YAML::NodeType::Map), place)) {
      if (ask.kind != Ask::key || schema["properties"].contains(ask.words.front())) continue;
      add_type(schema, "object");
      schema["additionalProperties"] = false;
      schema["properties"][ask.words.front()] = Json::object();
      descend(ask.words.front(), pointer / "properties" / ask.words.front());
    }
    // A key with no value counts as not written.
    if (!place.empty() && !place.back().empty()) add_type(schema, "null");
  }
  return root;
}

}  // namespace meshwright
