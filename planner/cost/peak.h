#pragma once

#include <span>

#include "planner/cost/score.h"
#include "planner/cost/summary.h"
#include "planner/cost/timetable.h"

// The most that a rank has allocated in a step. An `Amount` is either `Bytes`, or just their total,
// which is all that a search needs of most layouts.
namespace meshwright {

template <class Amount>
struct UpkeepFootprint {
  Amount resident{};
  FootprintOf<Amount> begin, finish;
};

template <class Amount>
UpkeepFootprint<Amount> upkeep_footprint(const UpkeepScore& score, BlockSummaries blocks);

/// `index` is the stage's place in the pipeline.
template <class Amount>
Amount peak_of(const StageScore& stage, const UpkeepFootprint<Amount>& upkeep,
               BlockSummaries blocks, const SteadyState& step, int64_t index);

}  // namespace meshwright
