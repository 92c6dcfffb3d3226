#include "exec/measurement.h"

#include <algorithm>
#include <limits>
#include <map>

namespace meshwright {
namespace {

/// A rank lags if it computes this much longer than its peers, and that is this much of the step.
constexpr double kLagOverPeers = 0.1;
constexpr double kLagOfStep = 0.02;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

using Ranks = std::vector<const RankStatus*>;

/// The rank that comes last to a collective waits for nobody. So the least time that any rank of a
/// stage spends in them is what they cost, and what the others spend beyond it is waiting.
std::vector<MeasuredRank> measure_stage(const Ranks& ranks, size_t steps, double step_time) {
  std::vector<double> least(steps, std::numeric_limits<double>::infinity());
  std::vector<MeasuredRank> measured;
  for (const RankStatus* status : ranks) {
    std::vector<double> compute;
    for (size_t i = 0; i < steps; ++i) {
      const StepSample& step = status->steps[i];
      compute.push_back(step.total - step.in_collectives - step.in_pipeline);
      least[i] = std::min(least[i], step.in_collectives);
    }
    measured.push_back({status->rank,
                        {.compute = median(compute)},
                        static_cast<double>(status->result.allocated_bytes),
                        static_cast<double>(status->result.reserved_bytes)});
  }
  const double collective = median(least);
  for (MeasuredRank& rank : measured) {
    rank.time.collective = collective;
    rank.time.waiting = std::max(0.0, step_time - rank.time.compute - collective);
  }
  return measured;
}

std::optional<Laggard> find_laggard(std::vector<MeasuredRank> stage, double step_time) {
  std::ranges::sort(stage, {}, [](const MeasuredRank& rank) { return rank.time.compute; });
  const double usual = stage[(stage.size() - 1) / 2].time.compute;
  const double lag = stage.back().time.compute - usual;
  if (lag <= kLagOverPeers * usual || lag <= kLagOfStep * step_time) return std::nullopt;
  return Laggard{stage.back().rank, lag / usual};
}

}  // namespace

std::optional<Measurement> measure(std::span<const RankStatus> ranks, const Mesh& mesh) {
  std::map<int64_t, Ranks> stages;
  size_t steps = std::numeric_limits<size_t>::max();
  for (const RankStatus& status : ranks) {
    if (status.state == RankStatus::silent) continue;
    stages[mesh[Group::pp].index_of(status.rank)].push_back(&status);
    steps = std::min(steps, status.steps.size());
  }
  if (stages.empty() || steps == 0) return std::nullopt;

  Measurement result{.step_times = std::vector<double>(steps),
                     .compiles = std::vector<int64_t>(steps)};
  for (const auto& [stage, members] : stages) {
    for (const RankStatus* status : members) {
      for (size_t i = 0; i < steps; ++i) {
        result.step_times[i] = std::max(result.step_times[i], status->steps[i].total);
        result.compiles[i] = std::max(result.compiles[i], status->steps[i].compiles);
      }
    }
  }
  for (const RankStatus& status : ranks) {
    for (size_t i = 0; i < std::min(steps, status.steps.size()); ++i) {
      if (status.steps[i].after_save) result.step_times[i] = status.steps[i].total;
    }
  }
  result.step_time = median(result.step_times);

  for (const auto& [stage, members] : stages) {
    const auto measured = measure_stage(members, steps, result.step_time);
    result.ranks.insert(result.ranks.end(), measured.begin(), measured.end());
    const auto laggard = find_laggard(measured, result.step_time);
    if (laggard && (!result.laggard || laggard->excess > result.laggard->excess)) {
      result.laggard = laggard;
    }
  }
  std::ranges::sort(result.ranks, {}, &MeasuredRank::rank);
  result.busiest = std::ranges::max(result.ranks, {},
                                    [](const MeasuredRank& rank) { return rank.time.compute; });
  result.fullest = std::ranges::max(result.ranks, {}, &MeasuredRank::allocated);

  if (const auto last = stages.find(mesh[Group::pp].size() - 1); last != stages.end()) {
    for (const StepSample& step : std::span(last->second.front()->steps).first(steps)) {
      result.losses.push_back(step.loss < 0 ? std::numeric_limits<double>::quiet_NaN() : step.loss);
    }
  }
  return result;
}

}  // namespace meshwright
