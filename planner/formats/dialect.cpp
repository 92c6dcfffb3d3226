#include "planner/formats/dialect.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include <fmt/format.h>

#include "planner/formats/settings.h"
#include "planner/spec/presets.h"

namespace meshwright::formats {
namespace {

constexpr auto kEntryKeys = names("name", "is", "each", "as", "words", "omit", "value", "sets",
                                  "when", "with", "without", "only", "text", "note", "guess");
constexpr auto kDialectKeys =
    names("framework", "syntax", "like", "except", "signs", "settings", "not_modelled", "defaults",
          "otherwise", "spare_layers", "describes_model", "has_one_node", "engine_decides", "head",
          "classes");

size_t index_of(const std::string& word, std::span<const std::string_view> known) {
  const auto found = std::ranges::find(known, word);
  if (found != known.end()) return found - known.begin();
  throw std::invalid_argument(fmt::format("configs/dialects has the unknown word `{}`", word));
}

void require_known_keys(const YAML::Node& mapping, std::span<const std::string_view> known) {
  for (const auto& entry : mapping) index_of(entry.first.Scalar(), known);
}

/// The first of its values if none is written.
template <class Enum>
Enum read_choice(const YAML::Node& node) {
  return static_cast<Enum>(node ? index_of(node.Scalar(), kNames<Enum>) : 0);
}

std::vector<std::string> read_words(const YAML::Node& node) {
  if (!node) return {};
  return node.IsSequence() ? node.as<std::vector<std::string>>() : std::vector{node.Scalar()};
}

Facts read_facts(const YAML::Node& mapping) {
  Facts facts = Facts::object();
  for (const auto& entry : mapping) facts[full_key(entry.first.Scalar())] = value_of(entry.second);
  return facts;
}

Entry read_entry(const YAML::Node& node) {
  require_known_keys(node, kEntryKeys);
  const auto only = node["only"].as<std::string>("");
  Entry entry{.names = read_words(node["name"]),
              .is_list = node["each"].IsDefined(),
              .codec = read_choice<Codec>(node["as"]),
              .sets = read_facts(node["sets"]),
              .with = node["with"].as<std::string>(""),
              .without = node["without"].as<std::string>(""),
              .is_read = only != "write",
              .is_written = only != "read",
              .text = node["text"].as<std::string>(""),
              .note = node["note"].as<std::string>(""),
              .guess = node["guess"].as<std::string>("")};
  std::istringstream keys(node[entry.is_list ? "each" : "is"].as<std::string>(""));
  for (std::string key; keys >> key;) {
    if (key != "*") entry.keys.push_back(full_key(key));
  }
  for (const auto& word : node["words"]) entry.words[word.first.Scalar()] = value_of(word.second);
  if (node["omit"]) entry.omit = value_of(node["omit"]);
  if (node["value"]) entry.value = value_of(node["value"]);
  for (const std::string& condition : read_words(node["when"])) entry.when.emplace_back(condition);
  return entry;
}

NotModelled read_not_modelled(const YAML::Node& node) {
  require_known_keys(node, names("name", "unless", "instead", "where", "by_default"));
  const auto value = [&](const char* key) { return node[key] ? value_of(node[key]) : Facts(); };
  return {read_words(node["name"]), value("unless"), node["instead"].Scalar(),
          read_facts(node["where"]), value("by_default")};
}

YAML::Node load(std::string_view name) {
  const auto presets = dialect_presets();
  return YAML::Load(std::string(std::ranges::find(presets, name, &Preset::name)->text));
}

/// A file's own entries come before those of the file that it is `like`.
void inherit(const std::string& name, Dialect& dialect) {
  std::vector<std::string> left_out;
  for (std::string file = name; !file.empty();) {
    const YAML::Node node = load(file);
    require_known_keys(node, kDialectKeys);
    for (const YAML::Node& each : node["settings"]) {
      Entry entry = read_entry(each);
      if (entry.names.empty() || std::ranges::count(left_out, entry.names[0]) == 0) {
        dialect.entries.push_back(std::move(entry));
      }
    }
    for (const YAML::Node& each : node["not_modelled"]) {
      dialect.not_modelled.push_back(read_not_modelled(each));
    }
    const Facts defaults = read_facts(node["defaults"]);
    dialect.defaults.insert(defaults.begin(), defaults.end());
    left_out = read_words(node["except"]);
    file = node["like"].as<std::string>("");
  }
}

Dialect read_dialect(std::string_view name, const YAML::Node& node) {
  Dialect dialect{.name = std::string(name),
                  .framework = read_choice<Framework>(node["framework"]),
                  .syntax = read_choice<Syntax>(node["syntax"]),
                  .signs = read_words(node["signs"]),
                  .otherwise = read_facts(node["otherwise"]),
                  .spare_layers = read_choice<Spare>(node["spare_layers"]),
                  .describes_model = node["describes_model"].as<bool>(false),
                  .has_one_node = node["has_one_node"].as<bool>(false),
                  .engine_decides = read_words(node["engine_decides"]),
                  .head = node["head"].as<std::string>("")};
  for (const auto& each : node["classes"])
    dialect.classes[each.first.Scalar()] = each.second.Scalar();
  inherit(dialect.name, dialect);
  return dialect;
}

}  // namespace

std::span<const Dialect> dialects() {
  static const std::vector<Dialect> all = [] {
    std::vector<Dialect> read;
    for (const Preset& preset : dialect_presets()) {
      const YAML::Node node = load(preset.name);
      if (node["framework"]) read.push_back(read_dialect(preset.name, node));
    }
    std::ranges::sort(read, {}, &Dialect::name);
    return read;
  }();
  return all;
}

const Dialect* find_dialect(std::string_view name) {
  const auto all = dialects();
  const auto found = std::ranges::find(all, name, &Dialect::name);
  return found == all.end() ? nullptr : &*found;
}

std::string full_key(std::string_view key) {
  const auto sections = names("model", "cluster", "workload", "layout", "runtime", "wiring",
                              "expect", "framework", "job");
  const bool has_section = std::ranges::count(sections, key.substr(0, key.find('.'))) > 0;
  return fmt::format("{}{}", has_section ? "" : "layout.", key);
}

std::string plain_name(std::string_view name) {
  std::string plain(name.starts_with("--") ? name.substr(2) : name);
  std::ranges::replace(plain, '-', '_');
  return plain;
}

bool names_variable(std::string_view name) {
  return name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == name.npos;
}

}  // namespace meshwright::formats
