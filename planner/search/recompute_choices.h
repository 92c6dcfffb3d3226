#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/search_rules.h"

namespace meshwright {

/// Values for `recompute` and `recompute_layers`.
struct RecomputeChoice {
  Recompute mode = Recompute::none;
  RecomputeModules modules;
  LayerShare layers;
  /// The share is left to each layout: as few layers as let it fit. Such a choice comes last, after
  /// `none` as the first and `full` just before it.
  bool fits_share = false;
};

void set_recompute(Layout& layout, const RecomputeChoice& choice);

/// Those to try, from the one that saves least memory to the one that saves most. docs/search.md
/// lists them.
std::vector<RecomputeChoice> recompute_choices(const Plan& plan, const SearchRules& rules);

/// Whether the layout's share is the same count of layers in each chunk that has so many. That is
/// all that Megatron's `--recompute-num-layers` can say.
bool recomputes_one_count(const Layout& layout);

}  // namespace meshwright
