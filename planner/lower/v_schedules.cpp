#include "planner/lower/v_schedules.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

namespace meshwright {
namespace {

/// Gives each pass the next micro-batch of its kind in its chunk.
class PassList {
 public:
  struct Pass {
    Action::Kind kind;
    int32_t chunk = 0;
  };

  void add(std::initializer_list<Pass> passes, int64_t times = 1) {
    for (int64_t i = 0; i < times; ++i) {
      for (const auto [kind, chunk] : passes) {
        if (kind == Action::weights) {
          finish_oldest();
          continue;
        }
        auto& next = kind == Action::forward ? forwards_ : backwards_;
        const Action& added = actions_.emplace_back(Action{kind, chunk, next[chunk]++});
        if (kind == Action::inputs) unfinished_.push_back(added);
      }
    }
  }

  /// Runs the oldest W that is due in that chunk.
  void finish_oldest(int32_t chunk) {
    finish(std::ranges::find(unfinished_, chunk, &Action::chunk));
  }

  void finish_all(int32_t chunk) {
    while (std::ranges::count(unfinished_, chunk, &Action::chunk) > 0) finish_oldest(chunk);
  }

  /// Those of the first `micro_batches`.
  std::vector<Action> take(int64_t micro_batches) {
    std::erase_if(actions_, [&](const Action& each) { return each.micro_batch >= micro_batches; });
    return std::move(actions_);
  }

 private:
  void finish_oldest() { finish(unfinished_.begin()); }

  void finish(std::vector<Action>::iterator due) {
    if (due == unfinished_.end()) return;
    actions_.push_back({Action::weights, due->chunk, due->micro_batch});
    unfinished_.erase(due);
  }

  std::vector<Action> actions_;
  std::vector<Action> unfinished_;  ///< Each I whose W has not run.
  std::array<int32_t, 2> forwards_{};
  std::array<int32_t, 2> backwards_{};
};

constexpr PassList::Pass kF0{Action::forward, 0};
constexpr PassList::Pass kF1{Action::forward, 1};
constexpr PassList::Pass kB0{Action::backward, 0};
constexpr PassList::Pass kB1{Action::backward, 1};
constexpr PassList::Pass kI0{Action::inputs, 0};
constexpr PassList::Pass kI1{Action::inputs, 1};
constexpr PassList::Pass kW{Action::weights};  // Of the oldest I, in either chunk.

}  // namespace

std::vector<Action> zero_bubble_v_actions(int64_t stages, int64_t micro_batches, int64_t stage) {
  // A step with fewer micro-batches than fill the pipeline leaves out the passes of the others.
  const int64_t count = std::max(2 * stages - 1, micro_batches);
  const int64_t after = stages - stage;
  const int64_t ahead = 2 * after - 1 + stage;
  PassList list;
  list.add({kF0}, 2 * after - 1);
  list.add({kF1, kF0}, stage);
  list.add({kF1, kI1, kW}, after);
  list.add({kF0, kI0, kW, kF1, kI1, kW}, count - ahead);
  list.add({kI0, kW, kF1, kI1, kW}, ahead - stages);
  list.add({kI0, kI1}, stage);
  for (int64_t i = 0; i < after; ++i) {
    list.add({kI0});
    list.finish_oldest(0);
  }
  list.finish_all(1);
  list.finish_all(0);
  return list.take(micro_batches);
}

std::vector<Action> dualpipe_v_actions(int64_t stages, int64_t micro_batches, int64_t stage) {
  const int64_t after = stages - 1 - stage;
  PassList list;
  list.add({kF0}, 2 * after);
  list.add({kF0, kF1}, stage + 1);
  list.add({kI1, kW, kF1}, after);
  list.add({kF0, kB1, kF1, kB0}, micro_batches - 2 * stages + stage + 1);
  list.add({kB1, kF1, kB0}, after);
  // Of these passes, the later half put off their W.
  for (int64_t pass = 0; pass < 2 * (stage + 1); ++pass) {
    list.add({{pass <= stage ? Action::backward : Action::inputs, pass % 2 == 0 ? 1 : 0}});
  }
  list.add({kW, kI0}, after);
  list.add({kW}, stage + 1);
  return list.take(micro_batches);
}

}  // namespace meshwright
