// A least-squares fit in logarithms, by Gauss-Newton, in which each factor is drawn towards 1.

#include "planner/cost/cached/traffic_factors.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "planner/cost/cached/cost_model.h"

namespace meshwright {
namespace {

// Standard deviations: of a measured time, of the factor on whole steps, and of one on a group.
constexpr double kOfRun = 0.02;
constexpr double kOfSteps = 0.15;
constexpr double kOfGroup = 0.5;

constexpr int kLinearizations = 4;
constexpr int kSweeps = 400;
constexpr double kSlopeStep = 0.1;
constexpr double kLongestStep = 1;

/// One unknown: the logarithm of a factor.
struct Unknown {
  double deviation;
  double value = 0;
  std::vector<double> slopes;  ///< By run.
};

/// Minimises along each unknown in turn. `errors` are of the runs, measured over predicted.
void descend(std::vector<double> errors, std::map<std::optional<Group>, Unknown>& unknowns) {
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (auto& [group, unknown] : unknowns) {
      const double pull = std::pow(kOfRun / unknown.deviation, 2);
      double gradient = -pull * unknown.value;
      double curvature = pull;
      for (size_t i = 0; i < errors.size(); ++i) {
        gradient += unknown.slopes[i] * errors[i];
        curvature += unknown.slopes[i] * unknown.slopes[i];
      }
      const double step = gradient / curvature;
      unknown.value += step;
      for (size_t i = 0; i < errors.size(); ++i) errors[i] -= step * unknown.slopes[i];
    }
  }
}

}  // namespace

std::map<Group, double> traffic_factors(const std::vector<TimedRun>& runs, Cluster cluster) {
  std::vector<const TimedRun*> timed;
  for (const TimedRun& run : runs) {
    if (run.step_time) timed.push_back(&run);
  }
  // One run cannot tell a slow link from slow kernels.
  if (timed.size() < 2) return {};
  cluster.measured = nullptr;
  std::map<Group, double>& factors = cluster.traffic_factors;
  const auto predicted = [&](const TimedRun& run) {
    cluster.gpus = run.job.layout.world_size();
    return explain(run.job, cluster);
  };

  std::map<std::optional<Group>, Unknown> unknowns;
  const Unknown& of_steps =
      unknowns[std::nullopt] = {kOfSteps, 0, std::vector<double>(timed.size(), 1)};
  for (int round = 0; round < kLinearizations; ++round) {
    std::vector<double> errors;
    for (size_t i = 0; i < timed.size(); ++i) {
      const Explanation now = predicted(*timed[i]);
      errors.push_back(std::log(timed[i]->step_time.value() / now.cost.time.step) - of_steps.value);
      for (const Traffic& traffic : now.traffic) {
        Unknown& unknown =
            unknowns
                .try_emplace(traffic.group, Unknown{kOfGroup, 0, std::vector<double>(timed.size())})
                .first->second;
        factors[traffic.group] = std::exp(unknown.value + kSlopeStep);
        unknown.slopes[i] =
            std::log(predicted(*timed[i]).cost.time.step / now.cost.time.step) / kSlopeStep;
        factors[traffic.group] = std::exp(unknown.value);
      }
    }
    descend(std::move(errors), unknowns);
    for (auto& [group, factor] : factors) {
      double& value = unknowns.at(group).value;
      value = std::clamp(value, std::log(factor) - kLongestStep, std::log(factor) + kLongestStep);
      factor = std::exp(value);
    }
  }
  return factors;
}

}  // namespace meshwright
