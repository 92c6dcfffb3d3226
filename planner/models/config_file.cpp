#include "planner/models/config_file.h"

#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/base/files.h"
#include "planner/base/spelling.h"

namespace meshwright {
namespace {

/// transformers 5 writes `{"__float__": "Infinity"}`, to keep the file valid JSON.
void unwrap_floats(const YAML::Node& document) {
  constexpr int kDeepest = 4;  // Aliases can make a document a cycle.
  std::vector<YAML::Node> level{document};
  for (int depth = 0; depth <= kDeepest; ++depth) {
    std::vector<YAML::Node> next;
    for (YAML::Node& node : level) {
      if (node.IsMap() && node.size() == 1 && node.begin()->first.Scalar() == "__float__") {
        const std::string number = node.begin()->second.Scalar();
        node = number;
      } else if (node.IsMap()) {
        for (const auto& entry : node) next.push_back(entry.second);
      } else if (node.IsSequence()) {
        for (const YAML::Node& item : node) next.push_back(item);
      }
      if (std::ssize(next) >= limits::kFileBytes) return;
    }
    level.swap(next);
  }
}

}  // namespace

bool read_config_file(const Field& field, const std::filesystem::path& path,
                      const std::function<void(const YAML::Node&, Findings&)>& read) {
  Findings findings;
  try {
    // JSON is YAML, and this way a config's faults get the same messages and lines as a plan's.
    const YAML::Node document = parse_document(read_file(path));
    unwrap_floats(document);
    read(document, findings);
  } catch (const Failure& failure) {
    findings.diagnostics = failure.diagnostics();
  }

  for (const Diagnostic& found : findings.diagnostics) {
    std::string message = found.message;
    if (found.line > 0) {
      message = fmt::format("{}, line {}: {}", path.string(), found.line, message);
    } else if (found.rule != "input.file") {
      message = fmt::format("{}: {}", path.string(), message);
    }
    const auto report = found.severity == Severity::error ? &Field::reject : &Field::warn;
    const bool unreadable = found.key.empty() && found.rule != "input.file";
    (field.*report)(found.rule, message,
                    unreadable ? "give the config.json as transformers saved it" : found.help);
  }
  return !has_errors(findings.diagnostics);
}

Field type_key(Section& config) {
  return config["_class_name"] ? config["_class_name"] : config["model_type"];
}

std::string class_named_in(Section& config) {
  const Field listed = config["architectures"];
  const auto items = listed.is_list() ? listed.list() : std::nullopt;
  return items && !items->empty() ? items->front().text().value_or("") : "";
}

void refuse_architecture(Section& config, std::span<const std::string_view> known,
                         std::string_view otherwise, std::string head) {
  const Field type = type_key(config);
  if (head.empty()) head = class_named_in(config);
  std::string name = quote(type.text().value_or(head));
  if (!head.empty() && name != quote(head)) name += fmt::format(" ({})", quote(head));
  type.reject("input.unsupported", fmt::format("the architecture {} is not supported", name),
              fmt::format("`meshwright explain PLAN -- SCRIPT` costs any model from the script "
                          "that runs it; or {}. These are read: {}",
                          otherwise, fmt::join(known, ", ")));
}

}  // namespace meshwright
