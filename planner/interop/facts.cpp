#include "planner/interop/facts.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/interop/requests.h"
#include "planner/job/layout_table.h"
#include "planner/models/family.h"
#include "planner/plan/write_plan.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

void add_model(const Model& model, Facts& facts) {
  const Facts keys = flattened({{"model", model_keys(model)}});
  for (const auto& each : keys.items()) {
    if (each.value() != 0 && each.value() != Json::array()) facts[each.key()] = each.value();
  }
  if (const auto rotated = count_of(facts, "model.latent_attention.rope_dim")) {
    facts["job.unrotated_dim"] = model.backbone().head_dim - *rotated;
  }
}

void add_latent(const Plan& plan, const LatentStream& latents, Facts& facts) {
  facts["workload.text_len"] = plan.workload.text_len;
  const std::string key = latents.is_image ? "workload.image" : "workload.video";
  if (!plan.lines.contains(key) && !plan.lines.contains("workload.latent")) return;
  const auto [frames, height, width] = plan.workload.latent;
  const Extent& stride = latents.vae_stride;
  if (!latents.is_image) {
    facts.update({{"job.latent_frames", frames}, {key + ".frames", (frames - 1) * stride[0] + 1}});
  }
  facts.update({{key + ".height", height * stride[1]}, {key + ".width", width * stride[2]}});
}

void add_workload(const Plan& plan, Facts& facts) {
  const Workload& workload = plan.workload;
  const auto add_count = [&](const char* key, int64_t count) {
    if (count > 0) facts[key] = count;
  };
  facts["workload.dtype"] = name_of(workload.dtype);
  facts["workload.kind"] = name_of(workload.kind);
  facts["workload.guidance"] = workload.guidance;
  add_count("workload.global_batch", workload.global_batch);
  add_count("workload.steps", workload.steps);
  if (workload.clip_norm) facts["workload.clip_norm"] = *workload.clip_norm;
  facts["workload.hidden_dropout"] = workload.hidden_dropout;
  facts["workload.attention_dropout"] = workload.attention_dropout;
  if (const auto& lora = workload.lora) {
    facts["workload.lora.rank"] = lora->rank;
    if (!lora->targets.empty()) facts["workload.lora.targets"] = lora->targets;
    if (!lora->also_train.empty()) facts["workload.lora.also_train"] = lora->also_train;
  }
  add_count("workload.document_len", workload.document_len);
  // A framework takes whole steps.
  if (const auto each = static_cast<double>(workload.tokens());
      each > 0 && workload.total_tokens > 0) {
    const double steps = std::ceil(workload.total_tokens / each);
    facts.update({{"job.steps", static_cast<int64_t>(steps)}, {"workload.tokens", steps * each}});
  }
  if (!plan.model || !plan.model->is_diffusion()) {
    add_count("workload.seq_len", workload.seq_len);
  } else {
    add_latent(plan, plan.model->backbone().latents(), facts);
  }
}

void add_runtime(const Runtime& runtime, Facts& facts) {
  const Json keys = runtime_keys(runtime);
  for (const auto& each : keys.items()) {
    if (!each.value().is_null()) facts["runtime." + each.key()] = each.value();
  }
}

/// `stage_layers` is only a fact if the stages differ, since every framework can split evenly.
void add_pipeline(const Layout& layout, Facts& facts) {
  const auto& stages = layout.stage_layers;
  if (!layout.recompute_layers.is_all() && !stages.empty()) {
    facts["job.recomputed_layers"] = recomputed_layers(layout, std::ranges::max(stages));
  }
  if (layout.offload_activations && !stages.empty()) {
    facts["job.offloaded_layers"] =
        layers_covered(layout.offload_activations.layers, std::ranges::max(stages));
  }
  if (std::ranges::adjacent_find(stages, std::not_equal_to{}) == stages.end()) {
    facts.erase("layout.stage_layers");
  }
  facts["job.local_batch"] =
      layout.micro_batch_size * (layout.pp() > 1 ? layout.num_micro_batches : 1);
  if (layout.pp() == 1) {
    facts.erase("layout.schedule");
    return;
  }
  facts.update({{"job.pipeline_batch_size", layout.micro_batch_size},
                {"job.first_stage_less", 0},
                {"job.last_stage_less", 0}});
  if (layout.virtual_stages > 1 && !stages.empty()) {
    facts["job.layers_per_stage"] =
        ceil_div(std::accumulate(stages.begin(), stages.end(), int64_t{0}), std::ssize(stages));
  }
}

}  // namespace

std::optional<int64_t> count_of(const Facts& facts, const std::string& key) {
  const auto found = facts.find(key);
  if (found == facts.end() || !found->is_number_integer()) return std::nullopt;
  const auto count = found->get<int64_t>();
  return count >= 0 && count <= limits::kSamples ? std::optional(count) : std::nullopt;
}

std::optional<int64_t> product_of(const Facts& facts, std::span<const std::string> keys) {
  int64_t product = 1;
  for (const std::string& key : keys) {
    const auto factor = count_of(facts, key);
    if (!factor || *factor == 0 || *factor > limits::kSamples / product) return std::nullopt;
    product *= *factor;
  }
  return product;
}

Facts flattened(const Json& sections) {
  Facts facts = Facts::object();
  std::vector<std::pair<std::string, const Json*>> pending{{"", &sections}};
  for (size_t next = 0; next < pending.size(); ++next) {
    const auto [path, mapping] = pending[next];
    for (const auto& each : mapping->items()) {
      if (each.value().is_object()) {
        pending.emplace_back(path + each.key() + ".", &each.value());
      } else {
        facts[path + each.key()] = each.value();
      }
    }
  }
  return facts;
}

Json nested(const Facts& facts) {
  Json sections = Json::object();
  for (const auto& each : facts.items()) {
    const std::string& key = each.key();
    Json* place = &sections;
    for (size_t start = 0, end = 0; start <= key.size(); start = end + 1) {
      end = std::min(key.find('.', start), key.size());
      if (!place->is_object()) *place = Json::object();
      place = &(*place)[key.substr(start, end - start)];
    }
    *place = each.value();
  }
  return sections;
}

void erase_below(const std::string& key, Facts& facts) {
  const Facts all = facts;
  for (const auto& fact : all.items()) {
    if (fact.key() == key || fact.key().starts_with(key + ".")) facts.erase(fact.key());
  }
}

Nodes nodes_of(const Plan& plan, const Layout& layout) {
  const int64_t world = layout.world_size();
  const int64_t usual = plan.cluster.value_or(Cluster{}).gpus_per_node;
  if (world <= usual) return {1, world};
  if (world % usual == 0 || !plan.cluster) {
    const int64_t each = std::gcd(world, usual);
    return {world / each, each};
  }
  throw Failure(Diagnostic{
      "mesh.export", "cluster.gpus",
      fmt::format("a launcher starts as many ranks on every node, but {} GPUs leave the last node "
                  "of {} partly used",
                  world, usual),
      fmt::format("use `gpus_per_node: {}`, or whole nodes", std::gcd(world, usual))});
}

Facts model_traits(const Model& model) {
  const Part& part = model.backbone();
  Facts traits{
      {"job.family", part.family}, {"job.layers", part.layers}, {"job.hidden", part.hidden}};
  if (part.is_diffusion()) traits["job.makes"] = part.latents().is_image ? "image" : "video";
  if (std::ranges::any_of(model.parts, [](const auto& each) { return each->name == "vision"; })) {
    traits["job.has_vision"] = true;
  }
  return traits;
}

Json all_layout_keys(const Layout& layout) {
  Json keys = layout_keys(layout);
  keys.emplace("offload_activations", false);
  for_each_layout_key([&](const auto& key) {
    if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(layout.*key.value)>>) {
      keys.emplace(std::string(key.name), layout.*key.value);
    }
  });
  return keys;
}

Facts facts_of(const Plan& plan, const Layout& layout) {
  Facts facts = flattened({{"layout", all_layout_keys(layout)}});
  facts["job.world_size"] = layout.world_size();
  facts["job.hybrid_shard"] = layout.degrees[Axis::dp_replicate] > 1;
  facts["job.fsdp"] = layout.zero > 0 && layout.framework == Framework::transformers;
  if (plan.model) add_model(*plan.model, facts);
  add_workload(plan, facts);
  add_server_limits(plan.workload, layout, facts);
  add_runtime(plan.runtime, facts);
  add_pipeline(layout, facts);
  if (plan.workload.global_batch == 0 && !plan.layout.num_micro_batches) {
    facts.erase("layout.num_micro_batches");
    if (layout.pp() > 1) facts.erase("job.local_batch");
  }
  return facts;
}

}  // namespace meshwright::interop
