#include "planner/cost/peak.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "planner/cost/play.h"

namespace meshwright {
namespace {

template <class Amount>
constexpr bool kIsTotal = std::is_same_v<Amount, double>;

template <class Amount>
FootprintOf<Amount> footprint_of(Score score, BlockSummaries blocks) {
  FootprintOf<Amount> footprint;
  for (const Note& note : score) {
    if constexpr (kIsTotal<Amount>) {
      footprint.append(blocks[note.slot]->totals[note.entry]);
    } else {
      footprint.append(blocks[note.slot]->bodies[note.entry].footprint);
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
UpkeepFootprint<Amount> upkeep_footprint(const UpkeepScore& score, BlockSummaries blocks) {
  Bytes resident;
  for (const int16_t slot : score.holders) resident = sum(resident, blocks[slot]->resident);
  UpkeepFootprint<Amount> upkeep{.begin = footprint_of<Amount>(score.begin, blocks),
                                 .finish = footprint_of<Amount>(score.finish, blocks)};
  if constexpr (kIsTotal<Amount>) {
    upkeep.resident = total(resident);
  } else {
    upkeep.resident = resident;
  }
  return upkeep;
}

template <class Amount>
Amount peak_of(const StageScore& stage, const UpkeepFootprint<Amount>& upkeep,
               BlockSummaries blocks, const SteadyState& step, int64_t index) {
  boost::container::small_vector<EnumTable<Phase, FootprintOf<Amount>>, 4> routines(
      stage.passes.size());
  for (size_t passes = 0; passes < routines.size(); ++passes) {
    for (const Phase phase : every<Phase>()) {
      if (!is_called(phase, step.pipeline.schedule)) continue;
      routines[passes][phase] = footprint_of<Amount>(stage.passes[passes][phase], blocks);
    }
  }
  routines.front()[Phase::begin] = upkeep.begin;
  routines.front()[Phase::finish] = upkeep.finish;

  const auto peak_in = [&](const Timetable& timetable) {
    FootprintOf<Amount> whole{upkeep.resident, upkeep.resident};
    FootprintOf<Amount> cycle;
    for (const auto [chunk, times, phase] : timetable.cycles[index]) {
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

template UpkeepFootprint<double> upkeep_footprint(const UpkeepScore&, BlockSummaries);
template UpkeepFootprint<Bytes> upkeep_footprint(const UpkeepScore&, BlockSummaries);
template double peak_of(const StageScore&, const UpkeepFootprint<double>&, BlockSummaries,
                        const SteadyState&, int64_t);
template Bytes peak_of(const StageScore&, const UpkeepFootprint<Bytes>&, BlockSummaries,
                       const SteadyState&, int64_t);

}  // namespace meshwright
