#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/interop/codecs.h"
#include "planner/interop/shell_syntax.h"
#include "planner/interop/writers.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kContinued = " \\\n  ";

/// The folder of the plan's config.json. A preset has no weights, so the user names them.
std::string model_word(const Plan& plan) {
  const YAML::Node written = parse_document(plan.text)["model"];
  if (!plan.model_from_file || !written.IsScalar()) return R"("${MODEL:?}")";
  std::filesystem::path path = written.Scalar();
  if (path.filename() == "config.json") path = path.parent_path();
  if (path.extension() == ".json") return R"("${MODEL:?}")";  // No checkpoint has such a name.
  if (path.filename() == "transformer") path = path.parent_path();
  return shell::quoted(
      (path.empty() || path.native().starts_with('-') ? "." / path : path).string());
}

std::string filled_in(std::string text, const Plan& plan, const Layout& layout) {
  const auto fill = [&](std::string_view mark, auto value) {
    if (const size_t at = text.find(mark); at != text.npos) text.replace(at, mark.size(), value());
  };
  fill("@torchrun@", [&] { return torchrun_command(nodes_of(plan, layout)); });
  fill("@model@", [&] { return model_word(plan); });
  return text;
}

std::string as_flags(std::span<const Written> settings, const Plan& plan, const Layout& layout) {
  std::string environment;
  for (const std::string& line : environment_of(settings)) environment += line + "\n";
  std::vector<std::string> lines;
  std::vector<std::string> subcommands;  // They would take the flags after them for their own.
  for (const auto& [entry, value] : settings) {
    if (!entry->text.empty()) {
      lines.push_back(filled_in(entry->text, plan, layout));
    } else if (entry->names.empty() || names_variable(entry->names[0])) {
      continue;
    } else if (const std::string& name = entry->names[0]; name.find(':') != name.npos) {
      subcommands.push_back(name);
    } else {
      lines.push_back(flag_text(name, value));
    }
  }
  lines.emplace_back(R"("$@")");
  lines.insert(lines.end(), subcommands.begin(), subcommands.end());
  return fmt::format("{}{}\n", environment, fmt::join(lines, kContinued));
}

Json as_mapping(std::span<const Written> settings) {
  Facts flat = Facts::object();
  for (const auto& [entry, value] : settings) {
    if (entry->names.empty() || !entry->text.empty() || names_variable(entry->names[0])) continue;
    flat[entry->names[0]] = value;
  }
  return nested(flat);
}

std::string as_yaml(const Json& mapping) {
  YAML::Node document(YAML::NodeType::Map);
  const Facts flat = flattened(mapping);
  for (const auto& each : flat.items()) {
    std::string text = text_of(each.value());
    // PyYAML takes `1e-05` for a word.
    if (each.value().is_number_float() && text.find('.') == text.npos) {
      text.insert(text.find('e'), ".0");
    }
    YAML::Node place = document;
    std::string_view key = each.key();
    for (size_t dot = 0; (dot = key.find('.')) != key.npos; key.remove_prefix(dot + 1)) {
      place.reset(place[std::string(key.substr(0, dot))]);
    }
    place[std::string(key)] = each.value().is_array() ? YAML::Load(text) : YAML::Node(text);
  }
  return YAML::Dump(document) + "\n";
}

/// JSON's strings, numbers, truth values and lists of them are TOML's too.
std::string as_toml(const Json& mapping) {
  std::string text;
  for (const auto& section : mapping.items()) {
    text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", section.key());
    const Facts keys = flattened(section.value());
    for (const auto& each : keys.items()) {
      text += fmt::format("{} = {}\n", each.key(), json_literal(each.value()));
    }
  }
  return text;
}

/// Puts each fact in the place of its key between two `@`.
std::string with_facts(std::string code, const Facts& facts) {
  for (const auto& fact : facts.items()) {
    const std::string mark = fmt::format("@{}@", fact.key());
    const std::string value = python_literal(fact.value());
    for (size_t at = 0; (at = code.find(mark, at)) != code.npos; at += value.size()) {
      code.replace(at, mark.size(), value);
    }
  }
  return code;
}

std::string as_python(const Dialect& dialect, std::span<const Written> settings,
                      const Facts& facts) {
  std::string code = dialect.head + "\n";
  const Json mapping = as_mapping(settings);
  for (const auto& section : mapping.items()) {
    const auto maker = dialect.classes.find(section.key());
    code += fmt::format("{} = {}(\n", section.key(),
                        maker == dialect.classes.end() ? "dict" : maker->second);
    for (const auto& each : section.value().items()) {
      code += fmt::format("    {}={},\n", each.key(), python_literal(each.value()));
    }
    code += ")\n";
  }
  for (const Written& written : settings) {
    if (!written.entry->text.empty()) code += with_facts(written.entry->text, facts) + "\n";
  }
  return code;
}

}  // namespace

Json value_for(const Entry& entry, const Facts& facts) {
  if (!std::ranges::all_of(entry.keys, [&](const auto& key) { return facts.contains(key); })) {
    return nullptr;
  }
  Json values = Json::array();
  for (const std::string& key : entry.keys) values.push_back(facts[key]);
  if (entry.is_list) return values;
  if (values.size() > 1) {
    const auto product = product_of(facts, entry.keys);
    return product ? Json(*product) : Json();
  }
  // Megatron takes only integers for some numbers that a plan keeps as reals.
  const Json value = encode(entry, values[0], facts);
  return value.is_number_float() ? typed(value.dump()) : value;
}

bool claims_hold(const Facts& claims, const Facts& facts) {
  for (const auto& claim : claims.items()) {
    if (facts.value(claim.key(), Json()) != claim.value()) return false;
  }
  return true;
}

Facts facts_for(const Dialect& dialect, const Plan& plan, const Layout& layout) {
  const auto writes_nodes = [](const Entry& entry) {
    return entry.is_written && std::ranges::count(entry.keys, "cluster.nodes") > 0;
  };
  Facts facts = facts_of(plan, layout);
  if (dialect.syntax == Syntax::flags || dialect.syntax == Syntax::python ||
      std::ranges::any_of(dialect.entries, writes_nodes)) {
    const Nodes nodes = nodes_of(plan, layout);
    facts.update({{"cluster.nodes", nodes.count},
                  {"cluster.gpus_per_node", nodes.gpus_each},
                  {"job.processes", nodes.gpus_each}});
  }
  return facts;
}

std::vector<std::string> environment_of(std::span<const Written> settings) {
  std::vector<std::string> lines;
  for (const auto& [entry, value] : settings) {
    if (entry->names.empty() || !names_variable(entry->names[0])) continue;
    lines.push_back(fmt::format("export {}={}", entry->names[0], shell::quoted(text_of(value))));
  }
  return lines;
}

std::vector<Written> write_settings(const Dialect& dialect, const Plan& plan,
                                    const Layout& layout) {
  const Facts facts = facts_for(dialect, plan, layout);
  std::vector<Written> settings;
  std::set<std::string> written;
  for (const Entry& entry : dialect.entries) {
    const bool applies = std::ranges::all_of(entry.when, [&](const Condition& condition) {
      return condition.holds(plan, layout).value_or(false);
    });
    if (!entry.is_written || !applies || written.contains(entry.without) ||
        (!entry.with.empty() && !written.contains(entry.with))) {
      continue;
    }
    const Json value = entry.keys.empty() ? entry.value : value_for(entry, facts);
    if (entry.keys.empty() ? entry.when.empty() && !claims_hold(entry.sets, facts)
                           : value.is_null() || facts.value(entry.keys[0], Json()) == entry.omit) {
      continue;
    }
    if (entry.names.empty() || written.insert(entry.names[0]).second) {
      settings.push_back({&entry, value});
      if (!entry.names.empty()) written.insert(entry.names[0] + "=" + text_of(value));
    }
  }
  return settings;
}

std::string render(const Dialect& dialect, std::span<const Written> settings, const Plan& plan,
                   const Layout& layout) {
  switch (dialect.syntax) {
    case Syntax::flags: return as_flags(settings, plan, layout);
    case Syntax::yaml: return as_yaml(as_mapping(settings));
    case Syntax::json: return as_mapping(settings).dump(2) + "\n";
    case Syntax::toml: return as_toml(as_mapping(settings));
    case Syntax::python: return as_python(dialect, settings, facts_of(plan, layout));
  }
  return "";
}

std::string flag_text(const std::string& name, const Json& value) {
  std::string text = name.starts_with('-') || name.find(':') != name.npos ? name : "--" + name;
  for (const Json& item : value) text += " " + shell::quoted(text_of(item));
  return text;
}

std::string python_literal(const Json& value) {
  if (value.is_boolean()) return value == true ? "True" : "False";
  // JSON's strings, numbers and lists of them are Python's too.
  return json_literal(value);
}

}  // namespace meshwright::interop
