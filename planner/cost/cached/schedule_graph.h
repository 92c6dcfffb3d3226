#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <shared_mutex>
#include <span>
#include <tuple>
#include <vector>

#include "planner/lower/schedule.h"

// What is known of a step from its schedule alone, before any call has a duration. Many layouts of
// a search share it.
namespace meshwright {

/// A call, and the call of another stage that it waits for.
struct ScheduleNode {
  int32_t follows;  ///< The number, from 1, of the node that sends its input; 0 if none does.
  int32_t routine;  ///< Counting the phases of each chunk of each stage.
  int16_t stage;
  int16_t skips = 0;  ///< Stages without nodes, all like its own, that the input passes through.
  Phase phase;
  /// Only such a call waits for, or leaves, a collective of another routine.
  bool is_once_a_step;
};

/// A call in the short form of a stage's calls, where a cycle stands once for all its repeats.
struct CycleCall {
  int32_t chunk;
  int32_t times;  ///< If it ends a cycle: how often that runs. Otherwise 0.
  Phase phase;
};

struct ScheduleGraph {
  std::vector<std::vector<Call>> calls;        ///< By stage.
  std::vector<std::vector<CycleCall>> cycles;  ///< By stage.
  std::vector<int16_t> timed_stages;
  /// The calls of those stages but `retire`, which takes no time. Each comes after all that it
  /// waits for, so one pass over them times the step.
  std::vector<ScheduleNode> nodes;
  /// Under interleaving, the numbers of the nodes with which the first stage ends the forward
  /// passes of its last two rounds. No stage has begun to drain by then, so a round lies between.
  struct Period {
    int32_t begin = 0;
    int32_t end = 0;
  } last_period;
  /// A listed schedule may. It is then timed as if a blocked stage went on without its input.
  bool deadlocks = false;
};

/// The stages that differ from a neighbour, or have none. Inside a run of equal stages a call's
/// place in the schedule is linear in the stage, so a longest path need only turn or dwell at the
/// run's ends. The stages between are taken as a plain delay. That can miss a path that gains from
/// the small differences between a stage's passes.
using RunEnds = std::vector<int16_t>;

/// Stages with the same code take the same time.
RunEnds run_ends(std::span<const int32_t> codes);

/// Without `ends`, every stage is timed.
ScheduleGraph schedule_graph_of(const Pipeline& pipeline, const RunEnds& ends = {});

/// After a few rounds of micro-batches a schedule repeats, and every further round adds the same.
/// So a long step is extrapolated from a short one.
struct SteadyState {
  Pipeline pipeline;
  std::shared_ptr<const ScheduleGraph> longer;
  std::shared_ptr<const ScheduleGraph> shorter;  ///< By one round. Only for one that piles up.
  int64_t round = 0;                             ///< In micro-batches.
  double rounds = 0;                             ///< By which the step exceeds `longer`.
  bool keeps_pace = false;  ///< A round takes exactly as long as the slowest stage needs for it.
  bool piles_up = false;    ///< What a round adds to time and memory is found from `shorter`.
};

struct CallCount {
  int32_t chunk;
  Phase phase;
  double calls;
};

/// How often a stage calls each routine that takes time, in the whole step.
std::vector<CallCount> calls_of(const SteadyState& step, int64_t stage);

/// Keeps the schedule graphs that it has made, up to a few tens of megabytes. Threads may share it.
/// Only those of listed schedules keep their `calls`.
class ScheduleGraphs {
 public:
  SteadyState of(const Pipeline& pipeline, const RunEnds& ends = {});

 private:
  std::shared_ptr<const ScheduleGraph> cached(const Pipeline& pipeline, const RunEnds& ends);

  std::shared_mutex mutex_;
  std::map<std::tuple<Pipeline, RunEnds>, std::shared_ptr<const ScheduleGraph>, std::less<>> made_;
  size_t calls_ = 0;
};

}  // namespace meshwright
