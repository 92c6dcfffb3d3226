#include "planner/search/search_rules.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

namespace meshwright {
namespace {

// Any name of condition.cpp that is in none of these lists is the same for all candidates.
constexpr auto kMeshNames = names("pp", "cfg", "ring", "ulysses", "tp", "sp", "ep", "etp",
                                  "expert_dp", "ranks_per_stage", "later_stages");
constexpr auto kShardingNames = names("zero", "offload", "offload_optimizer");
constexpr auto kMappingNames =
    names("dp", "dp_replicate", "dp_shard", "fsdp", "hsdp", "reshard", "ranks_inside_pp");
constexpr auto kPartKeyNames =
    names("offload_idle", "shard_encoders", "vae_tiling", "vae_parallel");
constexpr auto kBatchingNames = names(
    "micro_batch_size", "num_micro_batches", "schedule", "virtual_stages", "stages", "stage_layers",
    "least_stage_layers", "most_stage_layers", "tp_sequence_parallel", "sp_mode");

RulePart part_of(std::span<const Condition> conditions) {
  const auto named = [&](std::string_view name) {
    return std::ranges::any_of(conditions, [&](const auto& each) { return each.mentions(name); });
  };
  const bool shards = std::ranges::any_of(kShardingNames, named);
  const bool has_parts = std::ranges::any_of(kPartKeyNames, named);
  const bool places = has_parts || std::ranges::any_of(kMappingNames, named);
  const bool batches = std::ranges::any_of(kBatchingNames, named);
  const bool recomputes = named("recompute") || named("recompute_layers") ||
                          named("offload_activations") ||
                          std::ranges::any_of(kNames<RecomputeModule>, [&](std::string_view each) {
                            return named(fmt::format("recomputes_{}", each));
                          });
  if (recomputes) {
    const bool is_alone = !shards && !places && !batches && std::ranges::none_of(kMeshNames, named);
    return is_alone ? RulePart::recompute : RulePart::whole;
  }
  if (batches) return shards || places ? RulePart::whole : RulePart::batching;
  if (has_parts) return RulePart::parts;
  return places ? RulePart::mapping : RulePart::sharding;
}

}  // namespace

SearchRules::SearchRules(const Plan& plan) : staged_(plan) {
  staged_.layout.stage_layers.emplace();
  const FrameworkRules& framework = rules_of(plan.layout.framework);
  for (const FrameworkRule& rule : framework.rules) {
    if (rule.severity != Severity::error || plan.expect.ignores({rule.area + ".framework"})) {
      continue;
    }
    std::vector<Condition> all = rule.when;
    all.push_back(rule.needs);
    rules_[part_of(all)].push_back(&rule);
  }
  for (const Condition& offer : framework.offers) {
    const std::string_view key =
        offer.subject().starts_with("recomputes_") ? "recompute" : offer.subject();
    if (plan.lines.contains(fmt::format("layout.{}", key))) continue;
    const RulePart part = part_of({&offer, 1});
    if (part == RulePart::parts && !(plan.model && plan.model->has_costed_parts())) continue;
    offers_[part].push_back(&offer);
  }
}

bool SearchRules::allows(const Layout& layout, RulePart part, Diagnostics* why) const {
  for (const FrameworkRule* rule : rules_[part]) {
    if (!breaks(*rule, staged_, layout)) continue;
    if (why != nullptr && why->empty()) why->push_back(diagnose(*rule, staged_, layout));
    return false;
  }
  return std::ranges::all_of(offers_[part], [&](const Condition* offer) {
    return offer->holds(staged_, layout).value_or(true);
  });
}

}  // namespace meshwright
