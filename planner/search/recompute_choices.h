#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/choices.h"
#include "planner/search/search_rules.h"

namespace meshwright {

/// Values for `recompute`, `recompute_layers` and `offload_activations`.
struct RecomputeChoice {
  Recompute mode = Recompute::none;
  RecomputeModules modules;
  LayerShare layers;
  /// The share is left to each layout: as few layers as let it fit. Such a choice has `none` as the
  /// first before it, and `full` just before it.
  bool fits_share = false;
  OffloadShare offloaded;
};

void set_recompute(Layout& layout, const RecomputeChoice& choice);

/// Those to try, from the one that saves least memory to the one that saves most. docs/search.md
/// lists them.
std::vector<RecomputeChoice> recompute_choices(const Plan& plan, const SearchRules& rules,
                                               Breadth breadth);

/// Whether the layout's share is the same count of layers in each chunk that has so many. That is
/// all that Megatron's `--recompute-num-layers` can say.
bool recomputes_one_count(const Layout& layout);

}  // namespace meshwright
