#include "planner/search/part_choices.h"

#include <algorithm>
#include <utility>

#include "planner/nn/costed_part.h"
#include "planner/search/choices.h"

namespace meshwright {
namespace {

std::vector<bool> usual_then_other(bool usual, bool tries_other) {
  return tries_other ? std::vector{usual, !usual} : std::vector{usual};
}

/// Pairs of `vae_tiling` and `vae_parallel`. More ranks never slow a VAE much, so it has one or
/// all.
std::vector<std::pair<bool, int64_t>> vae_choices(const Plan& plan, const Layout& layout) {
  const PartialLayout& written = plan.layout;
  const bool has_vae = std::ranges::any_of(
      plan.model.value().costed_parts, [](const auto& part) { return part->vae().has_value(); });
  std::vector<std::pair<bool, int64_t>> choices;
  const bool is_open = has_vae && !written.vae_tiling && layout.vae_parallel == 1;
  for (const bool in_tiles : usual_then_other(layout.vae_tiling, is_open)) {
    choices.emplace_back(in_tiles, layout.vae_parallel);
  }
  const int64_t sharers = layout.world_size() / layout.dp();
  if (has_vae && !written.vae_parallel && sharers > 1 && written.vae_tiling.value_or(true)) {
    choices.emplace_back(true, sharers);
  }
  return choices;
}

}  // namespace

std::vector<Layout> part_choices(const Plan& plan, const SearchRules& rules, const Layout& layout,
                                 Diagnostics* why) {
  const PartialLayout& written = plan.layout;
  const bool has_parts = plan.model.value().has_costed_parts();
  std::vector<Layout> layouts;
  for (const bool moves : fixed_or(written.offload_idle, usual_then_other(false, has_parts))) {
    for (const bool shards : fixed_or(written.shard_encoders,
                                      usual_then_other(false, has_parts && layout.fsdp() > 1))) {
      for (const auto& [in_tiles, ranks] : vae_choices(plan, layout)) {
        Layout& each = layouts.emplace_back(layout);
        each.offload_idle = moves;
        each.shard_encoders = shards;
        each.vae_tiling = in_tiles;
        each.vae_parallel = ranks;
        if (!rules.allows(each, RulePart::parts, why)) layouts.pop_back();
      }
    }
  }
  return layouts;
}

}  // namespace meshwright
