#include "planner/cost/cached/step.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

namespace meshwright {
namespace {

struct Makespan {
  double seconds;
  double last_round;  ///< If the schedule graph has periods.
};

/// The pipeline recurrence: a call starts once its stage is free and its input has been sent. Adds
/// to `seen` what its stage waits for collectives that outlast their routines.
Makespan makespan(StageTimes stages, const ScheduleGraph& schedule_graph, StepTime& seen) {
  struct Pace {
    double seconds, sends_at;
  };
  const size_t chunks = stages.front()->chunks.size();
  // NOLINTBEGIN(modernize-avoid-c-arrays): a vector would clear what is written at once.
  const auto paces = std::make_unique_for_overwrite<Pace[]>(stages.size() * chunks * kCount<Phase>);
  const auto sent_at = std::make_unique_for_overwrite<double[]>(schedule_graph.nodes.size() + 1);
  // NOLINTEND(modernize-avoid-c-arrays)
  for (const int16_t index : schedule_graph.timed_stages) {
    const StageTime* stage = stages[index];
    Pace* pace = &paces[index * chunks * kCount<Phase>];
    for (const auto& chunk : stage->chunks) {
      for (const RoutineTime& time : stage->routines[chunk.routines].values) {
        *pace++ = {time.seconds, time.sends_at};
      }
    }
  }
  std::vector<double> free_at(stages.size());
  std::vector<Deadline> reduced(stages.size());

  const auto held = [&](const ScheduleNode& node, double start) {
    const auto hold = [&](const Deadline& due) {
      if (node.stage == seen.stage) seen.exposed[due.group] += std::max(0.0, due.at - start);
      start = std::max(start, due.at);
    };
    const auto chunk = static_cast<int32_t>(node.routine / kCount<Phase> - node.stage * chunks);
    Deadline& own = reduced[node.stage];
    if (node.phase == Phase::first_forward) hold(stages[node.stage]->chunks[chunk].not_before);
    if (node.phase == Phase::finish) hold(own);
    if (const RoutineTime& time = stages[node.stage]->of(chunk)[node.phase]; time.left > 0) {
      own = {std::max(own.at + time.left, start + time.left_until), time.left_on};
    }
    return start;
  };
  double* sent = sent_at.get();
  *sent = 0;
  for (const ScheduleNode& node : schedule_graph.nodes) {
    const Pace pace = paces[node.routine];
    double start =
        std::max(free_at[node.stage], sent_at[node.follows] + node.skips * pace.sends_at);
    if (node.is_once_a_step) [[unlikely]] {
      start = held(node, start);
    }
    free_at[node.stage] = start + pace.seconds;
    *++sent = start + pace.sends_at;
  }
  return {std::ranges::max(free_at),
          sent_at[schedule_graph.last_period.end] - sent_at[schedule_graph.last_period.begin]};
}

/// What one more micro-batch adds to a stage's work.
double pace_of(const StageTime& stage, const Pipeline& pipeline) {
  const bool splits = !is_called(Phase::backward, pipeline.schedule);
  double seconds = 0;
  for (int32_t chunk = 0; chunk < pipeline.chunks; ++chunk) {
    const RoutineTimes& times = stage.of(chunk);
    seconds += times[Phase::forward].seconds;
    if (!pipeline.trains) continue;
    seconds += splits ? times[Phase::inputs].seconds + times[Phase::weights].seconds
                      : times[Phase::backward].seconds;
  }
  return seconds;
}

double whole_step(StageTimes stages, const SteadyState& step, StepTime& seen) {
  const Makespan longer = makespan(stages, *step.longer, seen);
  if (step.rounds == 0) return longer.seconds;

  // In the long run no round is shorter than the slowest stage's. If that stage only just is the
  // slowest, it takes over later than this assumes, and the step is up to about 1% too long.
  double round = 0;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stage > 0 && stages[stage] == stages[stage - 1]) continue;
    round = std::max(round, pace_of(*stages[stage], step.pipeline));
  }
  round *= static_cast<double>(step.round);
  if (StepTime unused; !step.keeps_pace) {
    round = std::max(round, step.piles_up
                                ? longer.seconds - makespan(stages, *step.shorter, unused).seconds
                                : longer.last_round);
  }
  return longer.seconds + step.rounds * round;
}

double busy_seconds(StageTimes stages, const SteadyState& step, int64_t stage) {
  double seconds = 0;
  for (const auto [chunk, phase, calls] : calls_of(step, stage)) {
    seconds += calls * stages[stage]->of(chunk)[phase].seconds;
  }
  return seconds;
}

int64_t busiest_stage(StageTimes stages, const SteadyState& step) {
  const bool is_listed = step.pipeline.schedule == Schedule::listed;
  int64_t busiest = 0;
  double most = 0;
  for (int64_t stage = 0; stage < std::ssize(stages); ++stage) {
    if (!is_listed && stage > 0 && stages[stage] == stages[stage - 1]) continue;
    if (const double seconds = busy_seconds(stages, step, stage); seconds > most) {
      most = seconds;
      busiest = stage;
    }
  }
  return busiest;
}

}  // namespace

double step_seconds(StageTimes stages, const SteadyState& step) {
  StepTime unused;
  return whole_step(stages, step, unused);
}

StepTime step_time(StageTimes stages, const SteadyState& step, std::optional<int64_t> seen_from) {
  StepTime time{.stage = seen_from ? *seen_from : busiest_stage(stages, step)};
  time.step = whole_step(stages, step, time);
  if (stages.size() > 1) {
    const double held = std::reduce(time.exposed.values.begin(), time.exposed.values.end());
    time.bubble = std::max(0.0, time.step - busy_seconds(stages, step, time.stage) - held);
  }
  return time;
}

}  // namespace meshwright
