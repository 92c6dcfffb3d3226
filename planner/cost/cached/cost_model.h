#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/cost/cached/corrections.h"
#include "planner/cost/cached/costed_parts.h"
#include "planner/cost/cached/lower_bound.h"
#include "planner/cost/cached/stages.h"
#include "planner/cost/cached/step.h"
#include "planner/cost/cost.h"
#include "planner/cost/reservation.h"
#include "planner/lower/lower.h"

namespace meshwright {

/// The peak of one rank.
struct Memory : Reservation {
  int64_t stage = 0;
  Bytes by_use;           ///< With `workload.extra_memory`, they add up to `allocated`.
  std::string_view part;  ///< The encoder or VAE that runs at the peak, if one does.
};

/// What offload keeps in the memory of the fullest node.
struct HostMemory {
  double bytes = 0;
  double available = 0;

  [[nodiscard]] bool fits() const { return bytes <= available; }
};

/// What a job that generates has besides a step, which gives each of its requests a token.
struct ServingCost {
  double prefill = 0;      ///< The seconds of one request's, alone.
  double decode = 0;       ///< Those of a step without any prefill.
  double cache_bytes = 0;  ///< Of the fullest rank, with all requests at their full length.
  int64_t max_requests = 0;
};

struct Cost {
  StepTime time;
  Memory memory;  ///< Of the worst rank.
  double mfu = 0;
  double tokens_per_second = 0;
  HostMemory host;
  /// What a pipeline's encoders and VAE add to a request, and its part of that for one step.
  double other_parts = 0;
  double other_parts_a_step = 0;
  std::optional<ServingCost> serving;

  [[nodiscard]] double latency(int64_t steps) const {
    return static_cast<double>(steps) * time.step + other_parts;
  }
  /// By which layouts are ranked: it grows with the latency.
  [[nodiscard]] double ranked_seconds() const { return time.step + other_parts_a_step; }
  [[nodiscard]] Verdict verdict() const { return host.fits() ? memory.verdict() : Verdict::no; }
  [[nodiscard]] bool fits() const { return verdict() != Verdict::no; }
};

/// Costs layouts of one model and workload on one cluster, reusing what it can between them. A
/// job that generates has no single step to summarize, and is costed by `explain`.
class CostModel {
 public:
  CostModel(const Recipe& recipe, const Cluster& cluster);

  /// Before either is used: neither will work out a route, an invocation list or a schedule graph
  /// that the other has. They may then be used on different threads.
  void share_with(const CostModel& alike) {
    stages_.share_with(alike.stages_);
    network_.share_routes_with(alike.network_);
  }

  [[nodiscard]] PipelineLowerBound lower_bound(const Layout& layout) const {
    return {layout, recipe_.workload, common_layers_};
  }
  /// `other` is that member of the result, if a bound of it is known.
  LayerPass layer_pass(const Layout& layout, std::optional<double> other = std::nullopt);
  LayerParameterWork layer_parameter_work(const Layout& layout);

  /// A lower bound of time and allocated memory, with what measured runs may do to them.
  [[nodiscard]] LowerBound corrected(const LowerBound& lower_bound) const {
    return {lower_bound.seconds * least_time_factor_,
            (lower_bound.bytes + recipe_.workload.extra_memory) * least_memory_factor_};
  }

  StageSummaries summarize(const Layout& layout) { return stages_.summarize(layout); }

  [[nodiscard]] Memory memory(const StageSummaries& stages, const Layout& layout,
                              int64_t stage) const;
  [[nodiscard]] Memory worst_memory(const StageSummaries& stages, const Layout& layout) const;

  /// With a pipeline it depends on the axis order, which decides the stages that share a node.
  [[nodiscard]] double host_bytes(const StageSummaries& stages, const Layout& layout) const;
  [[nodiscard]] HostMemory host_memory(const StageSummaries& stages, const Layout& layout) const {
    return {host_bytes(stages, layout), cluster_.node_memory()};
  }

  StepTime time(const StageSummaries& stages, const Layout& layout,
                std::optional<int64_t> seen_from = std::nullopt);

  /// The two figures by which layouts are ranked, without their parts.
  [[nodiscard]] Reservation reservation(const StageSummaries& stages, const Layout& layout) const {
    return fullest(stages, layout).second;
  }
  double ranked_seconds(const StageSummaries& stages, const Layout& layout);

  Cost cost(const StageSummaries& stages, const Layout& layout);
  Cost cost(const Layout& layout) { return cost(summarize(layout), layout); }

  std::vector<Traffic> traffic(const StageSummaries& stages, const Layout& layout, int64_t stage);

  /// In the order in which they run. `cost` is that of the layout.
  std::vector<PartCost> parts(const StageSummaries& stages, const Layout& layout, const Cost& cost);

  Network& network() { return network_; }
  [[nodiscard]] const Correction& time_correction() const { return time_correction_; }

 private:
  void learn_from(const std::vector<TimedRun>& runs);
  [[nodiscard]] Reservation reservation(const StageSummaries& stages, const Layout& layout,
                                        int64_t stage) const;
  /// The stage with the highest peak, and of each figure the most that any stage has.
  [[nodiscard]] std::pair<int64_t, Reservation> fullest(const StageSummaries& stages,
                                                        const Layout& layout) const;
  double other_parts_seconds(const StageSummaries& stages, const Layout& layout);

  Recipe recipe_;
  Cluster cluster_;
  double step_flops_;
  CommonLayers common_layers_;
  Stages stages_;
  CostedParts costed_parts_;
  Network network_;
  Correction time_correction_{true};
  Correction memory_correction_{false};
  double least_time_factor_ = 1;
  double least_memory_factor_ = 1;
};

/// The useful FLOPs of a step, as MFU counts them: three times the forward pass on one rank.
double model_flops(const Model& model, const Workload& workload);

/// Everything that `explain` reports.
struct Explanation {
  Cost cost;
  std::vector<Memory> stages;
  std::vector<Traffic> traffic;  ///< Of one rank of the busiest stage.
  double time_correction = 1;    ///< The factor that measured runs put on the time.
  Diagnostics warnings;
  std::vector<PartCost> parts;

  /// A script may use groups that are none of `Group`'s enumerators.
  struct FurtherGroup {
    std::string name;
    double exposed = 0;
  };
  std::map<Group, FurtherGroup> further_groups;

  [[nodiscard]] std::string_view name(Group group) const {
    return further_groups.contains(group) ? further_groups.at(group).name : name_of(group);
  }
  [[nodiscard]] double exposed(Group group) const {
    return further_groups.contains(group) ? further_groups.at(group).exposed
                                          : cost.time.exposed[group];
  }
};

Explanation explain(const Job& job, const Cluster& cluster);

/// The timeline of a job's program, at the pace of measured runs. Throws a `Failure` if the step
/// has more calls than a viewer can show.
Timeline timeline_of(const Job& job, const Cluster& cluster, int64_t most_ops = kMostTimelineOps);

}  // namespace meshwright
