#include "planner/cost/cached/peak.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "planner/cost/cached/stream_simulator.h"

namespace meshwright {
namespace {

template <class Amount>
constexpr bool kIsTotal = std::is_same_v<Amount, double>;

template <class Amount>
FootprintOf<Amount> footprint_of(InvocationList invocations, BlockSummaries blocks) {
  FootprintOf<Amount> footprint;
  for (const SlotInvocation& invocation : invocations) {
    if constexpr (kIsTotal<Amount>) {
      footprint.append(blocks[invocation.slot]->totals[invocation.entry]);
    } else {
      footprint.append(blocks[invocation.slot]->bodies[invocation.entry].footprint);
    }
  }
  return footprint;
}

double scaled(double bytes, double factor) { return bytes * factor; }
Bytes scaled(Bytes bytes, double factor) {
  for (double& part : bytes.values) part *= factor;
  return bytes;
}

/// The peak is in the first run or in the last.
template <class Amount>
FootprintOf<Amount> repeated(const FootprintOf<Amount>& once, int32_t times) {
  FootprintOf<Amount> all{scaled(once.net, times - 1), once.peak};
  all.append(once);
  return all;
}

double& activations_in(double& bytes) { return bytes; }
double& activations_in(Bytes& bytes) { return bytes[Use::activations]; }

}  // namespace

template <class Amount>
ParameterWorkFootprint<Amount> parameter_work_footprint(const ParameterWorkInvocations& invocations,
                                                        BlockSummaries blocks) {
  Bytes resident;
  for (const int16_t slot : invocations.state_blocks)
    resident = sum(resident, blocks[slot]->resident);
  ParameterWorkFootprint<Amount> parameter_work{
      .begin = footprint_of<Amount>(invocations.begin, blocks),
      .finish = footprint_of<Amount>(invocations.finish, blocks)};
  if constexpr (kIsTotal<Amount>) {
    parameter_work.resident = total(resident);
  } else {
    parameter_work.resident = resident;
  }
  return parameter_work;
}

template <class Amount>
Amount peak_of(const StageInvocations& stage, const ParameterWorkFootprint<Amount>& parameter_work,
               BlockSummaries blocks, const SteadyState& step, int64_t index) {
  boost::container::small_vector<EnumTable<Phase, FootprintOf<Amount>>, 4> routines(
      stage.passes.size());
  for (size_t passes = 0; passes < routines.size(); ++passes) {
    // Equal lists are stored once, and a phase often has the list of the one before it.
    const SlotInvocation* last = nullptr;
    FootprintOf<Amount> footprint;
    for (const Phase phase : every<Phase>()) {
      const InvocationList invocations = stage.passes[passes][phase];
      if (invocations.empty() || !is_called(phase, step.pipeline.schedule)) continue;
      if (std::exchange(last, invocations.data()) != invocations.data()) {
        footprint = footprint_of<Amount>(invocations, blocks);
      }
      routines[passes][phase] = footprint;
    }
  }
  routines.front()[Phase::begin] = parameter_work.begin;
  routines.front()[Phase::finish] = parameter_work.finish;

  const auto peak_in = [&](const ScheduleGraph& schedule_graph) {
    FootprintOf<Amount> whole{parameter_work.resident, parameter_work.resident};
    FootprintOf<Amount> cycle;
    for (const auto [chunk, times, phase] : schedule_graph.cycles[index]) {
      cycle.append(routines[stage.chunks[chunk].passes][phase]);
      if (times > 0) whole.append(repeated(std::exchange(cycle, {}), times));
    }
    return whole.peak;
  };
  Amount peak = peak_in(*step.longer);
  if (step.rounds > 0 && step.piles_up) {
    activations_in(peak) +=
        step.rounds * std::max(0.0, total(peak) - total(peak_in(*step.shorter)));
  }
  return peak;
}

template ParameterWorkFootprint<double> parameter_work_footprint(const ParameterWorkInvocations&,
                                                                 BlockSummaries);
template ParameterWorkFootprint<Bytes> parameter_work_footprint(const ParameterWorkInvocations&,
                                                                BlockSummaries);
template double peak_of(const StageInvocations&, const ParameterWorkFootprint<double>&,
                        BlockSummaries, const SteadyState&, int64_t);
template Bytes peak_of(const StageInvocations&, const ParameterWorkFootprint<Bytes>&,
                       BlockSummaries, const SteadyState&, int64_t);

}  // namespace meshwright
