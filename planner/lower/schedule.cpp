#include "planner/lower/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <tuple>

#include "planner/lower/v_schedules.h"

// But for those of v_schedules.h, every named schedule has one form: a stage runs some forward
// passes ahead, then alternates.
//
//   gpipe         all of them (Huang et al., arXiv 1811.06965)
//   1f1b          just enough to fill the stages after it (Narayanan et al., arXiv 2104.04473)
//   interleaved   a round through all chunks but the last, and two for each stage after it (ibid.)
//   zero_bubble   as 1f1b, and stage s puts off each W by s passes, which then fill the wait for
//                 the last gradients (ZB-H1 of Qi et al., arXiv 2401.10241)
namespace meshwright {
namespace {

int64_t passes_of(const Pipeline& pipeline) { return pipeline.micro_batches * pipeline.chunks; }

/// The forward passes that precede a stage's first backward pass.
int64_t warm_up(const Pipeline& pipeline, int64_t stage) {
  if (pipeline.schedule == Schedule::gpipe) return passes_of(pipeline);
  const bool interleaves = pipeline.schedule != Schedule::zero_bubble &&
                           (pipeline.chunks > 1 || pipeline.schedule == Schedule::interleaved);
  const int64_t after = (pipeline.stages - 1 - stage) * (interleaves ? 2 : 1);
  return std::min(passes_of(pipeline), (pipeline.chunks - 1) * round_size(pipeline) + after + 1);
}

/// The `index`-th pass of its kind, which is the same on every stage.
Action nth_pass(const Pipeline& pipeline, Action::Kind kind, int64_t index) {
  const int64_t round = round_size(pipeline);
  const int64_t first = index / (round * pipeline.chunks) * round;
  const int64_t size = std::min(round, pipeline.micro_batches - first);
  const int64_t within = index - first * pipeline.chunks;
  const int64_t chunk =
      kind == Action::forward ? within / size : pipeline.chunks - 1 - within / size;
  return {kind, static_cast<int32_t>(chunk), static_cast<int32_t>(first + within % size)};
}

std::vector<Action> named_actions(const Pipeline& pipeline, int64_t stage) {
  if (is_v_shaped(pipeline.schedule)) {
    return (pipeline.schedule == Schedule::dualpipe_v ? dualpipe_v_actions : zero_bubble_v_actions)(
        pipeline.stages, pipeline.micro_batches, stage);
  }
  const int64_t count = passes_of(pipeline);
  const int64_t ahead = warm_up(pipeline, stage);
  const bool splits = pipeline.schedule == Schedule::zero_bubble;
  std::vector<Action> actions;
  actions.reserve((splits ? 3 : 2) * count);
  int64_t forwards = 0;
  int64_t backwards = 0;
  int64_t weights = 0;
  const auto run_up_to = [&](Action::Kind kind, int64_t& next, int64_t end) {
    for (; next < std::min(end, count); ++next) actions.push_back(nth_pass(pipeline, kind, next));
  };
  for (int64_t i = 0; i < count; ++i) {
    run_up_to(Action::forward, forwards, i + ahead);
    run_up_to(splits ? Action::inputs : Action::backward, backwards, i + 1);
    if (splits) run_up_to(Action::weights, weights, i + 1 - stage);
  }
  if (splits) run_up_to(Action::weights, weights, count);
  return actions;
}

bool makes_weight_gradients(const Action& action) {
  return action.kind == Action::backward || action.kind == Action::weights;
}

/// Decides when a stage waits for its sends. It keeps those that go to one peer. Once a message
/// comes from that peer, everything that the peer did before sending it is known to be over, so
/// waiting for what it had received by then cannot block.
class Receipts {
 public:
  Receipts(const Pipeline& pipeline, int64_t stage, int64_t peer)
      : pipeline_(pipeline),
        stage_(stage),
        hop_(pipeline.trains ? -1 : 1),
        peer_(peer),
        forward_at_(passes_of(pipeline)),
        backward_at_(passes_of(pipeline)) {
    int64_t position = 0;
    for (const Action& action : actions_of(pipeline, peer_)) {
      ++position;
      if (action.kind != Action::weights) position_of(action, action.chunk) = position;
    }
  }

  /// Notes that the stage ran `action`.
  void ran(const Action& action) {
    const VirtualStage own{stage_, action.chunk};
    const auto source = neighbour_of(pipeline_, own, action.kind == Action::forward ? -1 : 1);
    if (action.kind != Action::weights && source && source->stage == peer_) {
      peer_reached_ = std::max(peer_reached_, position_of(action, source->chunk));
    }
    const auto target = neighbour_of(pipeline_, own, hop_);
    if (target && target->stage == peer_ && (!pipeline_.trains || makes_weight_gradients(action))) {
      open_.emplace(position_of(action, target->chunk), action.chunk, action.micro_batch);
    }
  }

  /// Retires what has surely arrived or, at the end of the step, all that is left.
  void retire(std::vector<Call>& calls, bool all) {
    for (; !open_.empty(); open_.pop()) {
      const auto [received_at, chunk, micro_batch] = open_.top();
      if (!all && received_at > peer_reached_) break;
      calls.push_back({Phase::retire, chunk, micro_batch});
    }
  }

 private:
  using Send = std::tuple<int64_t, int32_t, int32_t>;

  /// Where the peer runs the same micro-batch, in the same direction, through its `chunk`.
  int64_t& position_of(const Action& action, int64_t chunk) {
    auto& positions = action.kind == Action::forward ? forward_at_ : backward_at_;
    return positions.at(chunk * pipeline_.micro_batches + action.micro_batch);
  }

  const Pipeline& pipeline_;
  int64_t stage_;
  int64_t hop_;
  int64_t peer_;
  std::vector<int64_t> forward_at_;
  std::vector<int64_t> backward_at_;
  int64_t peer_reached_ = 0;
  std::priority_queue<Send, std::vector<Send>, std::greater<>> open_;
};

}  // namespace

Pipeline pipeline_of(const Layout& layout, const Workload& workload) {
  return {layout.schedule,       layout.pp(),       layout.num_micro_batches,
          layout.virtual_stages, workload.trains(), layout.actions};
}

bool splits_backward(const Layout& layout) {
  if (layout.schedule != Schedule::listed)
    return layout.schedule == Schedule::zero_bubble || is_v_shaped(layout.schedule);
  return std::ranges::any_of(*layout.actions, [](const std::vector<Action>& actions) {
    return std::ranges::count(actions, Action::inputs, &Action::kind) > 0;
  });
}

std::optional<VirtualStage> neighbour_of(const Pipeline& pipeline, VirtualStage own, int64_t hop) {
  const int64_t index = place_of(pipeline.schedule, pipeline.stages, own.stage, own.chunk) + hop;
  if (index < 0 || index >= pipeline.stages * pipeline.chunks) return std::nullopt;
  return VirtualStage{stage_at(pipeline.schedule, pipeline.stages, index),
                      static_cast<int32_t>(index / pipeline.stages)};
}

int64_t round_size(const Pipeline& pipeline) {
  if (pipeline.schedule == Schedule::gpipe) return pipeline.micro_batches;
  return pipeline.micro_batches / std::max<int64_t>(1, pipeline.micro_batches / pipeline.stages);
}

int64_t in_flight(const Pipeline& pipeline, int64_t stage) {
  if (!pipeline.trains) return 0;
  if (is_v_shaped(pipeline.schedule)) {
    return std::min(pipeline.micro_batches, 2 * pipeline.stages - 1);
  }
  if (pipeline.schedule != Schedule::listed) return warm_up(pipeline, stage);
  int64_t held = 0;
  int64_t most = 0;
  for (const Action& action : pipeline.actions->at(stage)) {
    if (action.kind != Action::weights) held += action.kind == Action::forward ? 1 : -1;
    most = std::max(most, held);
  }
  return most;
}

std::vector<Action> actions_of(const Pipeline& pipeline, int64_t stage) {
  std::vector<Action> actions = pipeline.schedule == Schedule::listed
                                    ? pipeline.actions->at(stage)
                                    : named_actions(pipeline, stage);
  if (!pipeline.trains) {
    std::erase_if(actions, [](const Action& action) { return action.kind != Action::forward; });
  }
  return actions;
}

std::vector<Call> schedule_stage(const Pipeline& pipeline, int64_t stage) {
  std::vector<int64_t> begun(pipeline.chunks);
  std::vector<int64_t> completed(pipeline.chunks);
  const auto phase_of = [&](const Action& action) {
    if (action.kind == Action::forward) {
      return ++begun.at(action.chunk) == 1 ? Phase::first_forward : Phase::forward;
    }
    if (action.kind == Action::inputs) return Phase::inputs;
    const bool last = ++completed.at(action.chunk) == pipeline.micro_batches;
    if (action.kind == Action::backward) return last ? Phase::last_backward : Phase::backward;
    return last ? Phase::last_weights : Phase::weights;
  };

  std::vector<Call> calls{{Phase::begin}};
  // A stage's chunks all send to one peer, unless they lie in a V.
  std::map<int64_t, Receipts> by_peer;
  for (int32_t chunk = 0; chunk < pipeline.chunks; ++chunk) {
    if (const auto target = neighbour_of(pipeline, {stage, chunk}, pipeline.trains ? -1 : 1)) {
      by_peer.try_emplace(target->stage, pipeline, stage, target->stage);
    }
  }
  for (const Action& action : actions_of(pipeline, stage)) {
    calls.push_back({phase_of(action), action.chunk, action.micro_batch});
    for (auto& [peer, receipts] : by_peer) {
      receipts.ran(action);
      receipts.retire(calls, false);
    }
  }
  for (auto& [peer, receipts] : by_peer) receipts.retire(calls, true);
  calls.push_back({Phase::finish});
  return calls;
}

}  // namespace meshwright
