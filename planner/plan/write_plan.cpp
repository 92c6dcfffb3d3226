#include "planner/plan/write_plan.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "planner/base/document.h"
#include "planner/base/field.h"
#include "planner/models/family.h"

namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;

/// One key to a line, with lists kept on theirs.
YAML::Node as_section(const Json& keys) {
  YAML::Node node = YAML::Load(keys.dump(-1, ' ', false, Json::error_handler_t::replace));
  node.SetStyle(YAML::EmitterStyle::Block);
  return node;
}

}  // namespace

YAML::Node with_paths_moved(const YAML::Node& paths, const std::filesystem::path& from,
                            const std::filesystem::path& to) {
  const auto moved = [&](const YAML::Node& entry) {
    YAML::Node copy = YAML::Clone(entry);
    if (!entry.IsScalar() && !(entry.IsMap() && entry["file"])) return copy;
    YAML::Node path = entry.IsMap() ? copy["file"] : copy;
    if (std::filesystem::path(path.Scalar()).is_absolute()) return copy;
    path = std::filesystem::proximate(std::filesystem::absolute(from / path.Scalar()),
                                      std::filesystem::absolute(to / "."))
               .string();
    return copy;
  };
  if (!paths.IsSequence()) return moved(paths);
  YAML::Node all(YAML::NodeType::Sequence);
  for (const YAML::Node& entry : paths) all.push_back(moved(entry));
  return all;
}

Json runtime_keys(const Runtime& runtime) {
  const auto named = [](const auto& choice) { return choice ? Json(name_of(*choice)) : Json(); };
  Json keys{{"attention", named(runtime.attention)},
            {"grad_dtype", name_of(runtime.grad_dtype)},
            {"matmul_dtype", named(runtime.matmul_dtype)},
            {"weight_dtype", named(runtime.weight_dtype)},
            {"kv_dtype", named(runtime.kv_dtype)},
            {"expert_kernel", name_of(runtime.expert_kernel)},
            {"gather_dtype", named(runtime.gather_dtype)},
            {"optimizer", name_of(runtime.optimizer)},
            {"optimizer_dtype", name_of(runtime.optimizer_dtype)},
            {"ep_dispatch", name_of(runtime.ep_dispatch)},
            {"cp_exchange", name_of(runtime.cp_exchange)},
            {"fp32_logit_copies", runtime.fp32_logit_copies},
            {"loss_chunks", runtime.loss_chunks},
            {"batched_tokens", runtime.batched_tokens},
            {"memory_utilization", runtime.memory_utilization}};
  for (const auto& [key, member] : kRuntimeSwitches) keys[key] = runtime.*member;
  return keys;
}

std::string complete_plan_text(const Plan& plan, const Layout& layout,
                               const std::filesystem::path& folder) {
  YAML::Node document;
  document["version"] = 1;
  if (plan.model && plan.model_from_file) document["model"] = as_section(model_keys(*plan.model));
  // A command that was given no file has a plan without text.
  const YAML::Node written =
      plan.text.empty() ? YAML::Node(YAML::NodeType::Map) : parse_document(plan.text);
  for (const auto& entry : written) {
    const std::string& key = entry.first.Scalar();
    if (key != "layout" && !std::as_const(document)[key]) document[key] = entry.second;
  }
  Findings findings;
  Section top(Field(YAML::Clone(written), "", 1, findings));
  Section cluster(top["cluster"]);
  const auto moved = [&](const Field& field) {
    return with_paths_moved(YAML::Load(field.as_yaml()), plan.folder, folder);
  };
  for (const char* key : {"topology", "profile"}) {
    if (cluster[key]) document["cluster"][key] = moved(cluster[key]);
  }
  if (cluster["gpus"].is_list()) document["cluster"]["gpus"] = plan.cluster.value().gpus;
  if (cluster["nodes"].is_list()) document["cluster"]["nodes"] = plan.cluster.value().nodes();
  if (top["measured"]) document["measured"] = moved(top["measured"]);
  document["layout"] = as_section(layout_keys(layout, plan.layout));
  return YAML::Dump(document) + "\n";
}

}  // namespace meshwright
