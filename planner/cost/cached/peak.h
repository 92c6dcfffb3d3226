#pragma once

#include <span>

#include "planner/cost/cached/invocation_lists.h"
#include "planner/cost/cached/schedule_graph.h"
#include "planner/cost/cached/summary.h"

// The most that a rank has allocated in a step. An `Amount` is either `Bytes`, or just their total,
// which is all that a search needs of most layouts.
namespace meshwright {

template <class Amount>
struct ParameterWorkFootprint {
  Amount resident{};
  FootprintOf<Amount> begin, finish;
};

template <class Amount>
ParameterWorkFootprint<Amount> parameter_work_footprint(const ParameterWorkInvocations& invocations,
                                                        BlockSummaries blocks);

/// `index` is the stage's place in the pipeline.
template <class Amount>
Amount peak_of(const StageInvocations& stage, const ParameterWorkFootprint<Amount>& parameter_work,
               BlockSummaries blocks, const SteadyState& step, int64_t index);

}  // namespace meshwright
