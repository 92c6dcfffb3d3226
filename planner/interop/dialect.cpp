#include "planner/interop/dialect.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>

#include "planner/base/presets.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {
namespace {

constexpr auto kEntryKeys =
    names("name", "is", "each", "as", "words", "omit", "value", "sets", "when", "with", "without",
          "only", "text", "note", "guess", "where", "agrees");
constexpr auto kDialectKeys =
    names("framework", "syntax", "like", "except", "signs", "settings", "not_modelled", "defaults",
          "otherwise", "spare_layers", "describes_model", "has_one_node", "engine_decides", "head",
          "classes", "include", "programs", "refines", "config_files", "no_effect", "refuses",
          "leaves_to_you", "takes_overrides", "selective_is_per_op", "implies", "include_under",
          "section_files", "outranks", "asks_for_deepspeed", "by_program", "presumes",
          "takes_assignments", "only");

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

std::vector<std::string> read_factors(const std::string& product) {
  std::vector<std::string> keys;
  std::istringstream words(product);
  for (std::string key; words >> key;) {
    if (key != "*") keys.push_back(full_key(key));
  }
  return keys;
}

std::vector<Condition> read_when(const YAML::Node& node) {
  std::vector<Condition> conditions;
  for (const std::string& condition : read_words(node["when"])) conditions.emplace_back(condition);
  return conditions;
}

Entry read_entry(const YAML::Node& node) {
  require_known_keys(node, kEntryKeys);
  const auto only = node["only"].as<std::string>("");
  Entry entry{.names = read_words(node["name"]),
              .is_list = node["each"].IsDefined(),
              .codec = read_choice<Codec>(node["as"]),
              .sets = read_facts(node["sets"]),
              .where = read_facts(node["where"]),
              .with = node["with"].as<std::string>(""),
              .without = node["without"].as<std::string>(""),
              .is_read = only != "write",
              .is_written = only.empty() || only == "write",
              .joins_section = only == "into",
              .must_agree = node["agrees"].as<bool>(false),
              .text = node["text"].as<std::string>(""),
              .note = node["note"].as<std::string>(""),
              .guess = node["guess"].as<std::string>("")};
  entry.keys = read_factors(node[entry.is_list ? "each" : "is"].as<std::string>(""));
  for (const auto& word : node["words"]) entry.words[word.first.Scalar()] = value_of(word.second);
  if (node["omit"]) entry.omit = value_of(node["omit"]);
  if (node["value"]) entry.value = value_of(node["value"]);
  entry.when = read_when(node);
  return entry;
}

NotModelled read_not_modelled(const YAML::Node& node) {
  require_known_keys(node, names("name", "unless", "instead", "where", "when", "with", "without",
                                 "by_default", "of_layout"));
  const auto value = [&](const char* key) { return node[key] ? value_of(node[key]) : Facts(); };
  return {.names = read_words(node["name"]),
          .unless = value("unless"),
          .instead = node["instead"].as<std::string>(""),
          .where = read_facts(node["where"]),
          .when = read_when(node),
          .with = node["with"].as<std::string>(""),
          .without = node["without"].as<std::string>(""),
          .by_default = value("by_default"),
          .of_layout = node["of_layout"].as<bool>(false)};
}

Refusal read_refusal(const YAML::Node& node) {
  require_known_keys(node, names("given", "where", "when", "area", "says", "help", "warns"));
  return {.given = value_of(node["given"]),
          .where = read_facts(node["where"]),
          .when = read_when(node),
          .diagnostic = {
              .rule = node["area"].as<std::string>("mesh") + ".framework",
              .message = node["says"].as<std::string>(),
              .help = node["help"].as<std::string>(),
              .severity = node["warns"].as<bool>(false) ? Severity::warning : Severity::error}};
}

Implied read_implied(const YAML::Node& node) {
  require_known_keys(node, names("where", "sets", "products", "overrides"));
  Implied implied{.where = read_facts(node["where"]),
                  .sets = read_facts(node["sets"]),
                  .overrides = node["overrides"].as<bool>(false)};
  for (const auto& each : node["products"]) {
    implied.products[full_key(each.first.Scalar())] = read_factors(each.second.Scalar());
  }
  return implied;
}

const YAML::Node& load(std::string_view name) {
  static const auto files = [] {
    std::map<std::string_view, YAML::Node> parsed;
    for (const Preset& preset : dialect_presets()) {
      parsed.emplace(preset.name, YAML::Load(std::string(preset.text)));
    }
    return parsed;
  }();
  return files.at(name);
}

void add_lists(const YAML::Node& node, std::span<const std::string> left_out, Dialect& dialect) {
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
  for (const YAML::Node& each : node["refuses"]) dialect.refusals.push_back(read_refusal(each));
  for (const YAML::Node& each : node["implies"]) dialect.implied.push_back(read_implied(each));
  std::ranges::transform(read_words(node["no_effect"]), std::back_inserter(dialect.no_effect),
                         plain_name);
  std::ranges::copy(read_words(node["config_files"]), std::back_inserter(dialect.config_files));
  std::ranges::copy(read_words(node["leaves_to_you"]), std::back_inserter(dialect.leaves_to_you));
  std::ranges::copy(read_words(node["asks_for_deepspeed"]),
                    std::back_inserter(dialect.asks_for_deepspeed));
  for (const auto& each : node["section_files"]) {
    dialect.section_files.emplace(each.first.Scalar(), each.second.Scalar());
  }
  for (const auto& each : node["by_program"]) {
    dialect.by_program.emplace(each.first.Scalar(), read_facts(each.second));
  }
  const Facts defaults = read_facts(node["defaults"]);
  dialect.defaults.insert(defaults.begin(), defaults.end());
}

/// The lists of a file, for a config that has those settings as keys of one section.
void add_lists_under(const std::string& section, const YAML::Node& node, Dialect& dialect) {
  const auto qualify = [&](std::string& name) {
    if (!name.empty() && !names_variable(name)) name = section + "." + plain_name(name);
  };
  const auto add = [&](auto& items, auto& list) {
    for (auto& item : items) {
      std::ranges::for_each(item.names, qualify);
      qualify(item.with);
      qualify(item.without);
      list.push_back(std::move(item));
    }
  };
  Dialect part;
  add_lists(node, {}, part);
  add(part.entries, dialect.entries);
  add(part.not_modelled, dialect.not_modelled);
  std::ranges::for_each(part.no_effect, qualify);
  std::ranges::move(part.no_effect, std::back_inserter(dialect.no_effect));
  std::ranges::move(part.implied, std::back_inserter(dialect.implied));
  dialect.defaults.insert(part.defaults.begin(), part.defaults.end());
  for (Refusal& refusal : part.refusals) {
    const Facts given = std::exchange(refusal.given, Facts::object());
    for (const auto& each : given.items()) {
      std::string name = each.key();
      qualify(name);
      refusal.given[name] = each.value();
    }
    dialect.refusals.push_back(std::move(refusal));
  }
}

/// A file's own entries come before those of the file that it is `like`.
void inherit(const std::string& name, Dialect& dialect) {
  std::vector<std::string> left_out;
  for (std::string file = name; !file.empty();) {
    const YAML::Node& node = load(file);
    add_lists(node, left_out, dialect);
    for (const std::string& part : read_words(node["include"])) {
      add_lists(load(part), left_out, dialect);
    }
    for (const auto& each : node["include_under"]) {
      for (const std::string& part : read_words(each.second)) {
        add_lists_under(each.first.Scalar(), load(part), dialect);
      }
    }
    std::ranges::copy(read_words(node["except"]), std::back_inserter(left_out));
    file = node["like"].as<std::string>("");
  }
}

Dialect read_dialect(std::string_view name, const YAML::Node& node) {
  Dialect dialect{.name = std::string(name),
                  .framework = read_choice<Framework>(node["framework"]),
                  .syntax = read_choice<Syntax>(node["syntax"]),
                  .signs = read_words(node["signs"]),
                  .programs = read_words(node["programs"]),
                  .refines = node["refines"].as<std::string>(""),
                  .outranks = read_words(node["outranks"]),
                  .otherwise = read_facts(node["otherwise"]),
                  .spare_layers = read_choice<Spare>(node["spare_layers"]),
                  .describes_model = node["describes_model"].as<bool>(false),
                  .has_one_node = node["has_one_node"].as<bool>(false),
                  .selective_is_per_op = node["selective_is_per_op"].as<bool>(false),
                  .takes_overrides = node["takes_overrides"].as<bool>(false),
                  .takes_assignments = node["takes_assignments"].as<bool>(false),
                  .is_only_read = node["only"].as<std::string>("") == "read",
                  .engine_decides = read_words(node["engine_decides"]),
                  .head = node["head"].as<std::string>("")};
  for (const auto& each : node["classes"])
    dialect.classes[each.first.Scalar()] = each.second.Scalar();
  dialect.presumed = read_facts(node["presumes"]);
  inherit(dialect.name, dialect);
  if (!dialect.asks_for_deepspeed.empty()) {
    auto twin = std::make_shared<Dialect>(dialect);
    twin->framework = Framework::deepspeed;
    dialect.on_deepspeed = std::move(twin);
  }
  return dialect;
}

}  // namespace

std::span<const Dialect> dialects() {
  static const std::vector<Dialect> all = [] {
    std::vector<Dialect> read;
    for (const Preset& preset : dialect_presets()) {
      const YAML::Node& node = load(preset.name);
      if (node["framework"]) read.push_back(read_dialect(preset.name, node));
    }
    std::ranges::sort(read, {}, &Dialect::name);
    return read;
  }();
  return all;
}

std::span<const OtherFramework> other_frameworks() {
  static const std::vector<OtherFramework> all = [] {
    std::vector<OtherFramework> read;
    for (const auto& each : load("others")["others"]) {
      read.push_back({each.first.Scalar(), read_words(each.second)});
    }
    return read;
  }();
  return all;
}

const Dialect* find_dialect(std::string_view name) {
  const auto all = dialects();
  const auto found = std::ranges::find(all, name, &Dialect::name);
  return found == all.end() ? nullptr : &*found;
}

bool is_left_to_user(const Dialect& dialect, std::string_view key) {
  return std::ranges::any_of(dialect.leaves_to_you, [&](const std::string& left) {
    return key == left || key.starts_with(left + ".");
  });
}

std::string full_key(std::string_view key) {
  const auto sections = names("model", "cluster", "workload", "layout", "runtime", "wiring",
                              "expect", "measured", "version", "framework", "job");
  const bool has_section = std::ranges::count(sections, key.substr(0, key.find('.'))) > 0;
  return fmt::format("{}{}", has_section ? "" : "layout.", key);
}

std::string plain_name(std::string_view name) {
  std::string plain(name.starts_with("--") ? name.substr(2) : name);
  std::ranges::replace(plain, '-', '_');
  return plain;
}

bool fits_pattern(const std::string& pattern, const std::string& name) {
  return pattern.find('*') == pattern.npos ? pattern == name
                                           : fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool names_variable(std::string_view name) {
  return name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") == name.npos;
}

}  // namespace meshwright::interop
