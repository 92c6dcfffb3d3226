#include "planner/cost/cached/schedule_graph.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <numeric>
#include <ranges>
#include <utility>

namespace meshwright {
namespace {

constexpr size_t kCachedCalls = size_t{1} << 21;

constexpr bool is_once_a_step(Phase phase) {
  return phase != Phase::forward && phase != Phase::backward && phase != Phase::inputs &&
         phase != Phase::weights;
}

/// Puts the calls of all stages into one order, by running each stage until it blocks.
class Sequencer {
 public:
  Sequencer(const Pipeline& pipeline, ScheduleGraph& schedule_graph)
      : pipeline_(pipeline),
        schedule_graph_(schedule_graph),
        next_(pipeline.stages),
        node_of_(2 * pipeline.stages * pipeline.chunks * pipeline.micro_batches) {}

  void run() {
    for (int64_t stage = 0; stage < pipeline_.stages; ++stage) woken_.push_back(stage);
    for (int64_t stuck = 0; stuck < pipeline_.stages;) {
      if (!woken_.empty()) {
        const int64_t stage = woken_.back();
        woken_.pop_back();
        advance(stage, false);
      } else if (next_[stuck] == schedule_graph_.calls[stuck].size()) {
        ++stuck;
      } else {
        schedule_graph_.deadlocks = true;
        advance(stuck, true);
      }
    }
  }

 private:
  int32_t& node_of(VirtualStage place, const Call& call) {
    const int64_t pass =
        (place.stage * pipeline_.chunks + place.chunk) * pipeline_.micro_batches + call.micro_batch;
    return node_of_[2 * pass + (is_forward(call.phase) ? 0 : 1)];
  }

  void advance(int64_t stage, bool force) {
    const std::vector<Call>& calls = schedule_graph_.calls[stage];
    for (size_t& next = next_[stage]; next < calls.size(); ++next) {
      const Call& call = calls[next];
      if (call.phase == Phase::retire) continue;
      const int64_t place = stage * pipeline_.chunks + call.chunk;
      ScheduleNode node{
          .routine = static_cast<int32_t>(place * kCount<Phase> + static_cast<size_t>(call.phase)),
          .stage = static_cast<int16_t>(stage),
          .phase = call.phase,
          .is_once_a_step = is_once_a_step(call.phase)};
      if (is_forward(call.phase) || is_backward(call.phase)) {
        const VirtualStage own{stage, call.chunk};
        const int64_t hop = is_forward(call.phase) ? 1 : -1;
        if (const auto source = neighbour_of(pipeline_, own, -hop)) {
          node.follows = node_of(*source, call);
          if (node.follows == 0 && !force) return;
          force = false;
        }
        node_of(own, call) = static_cast<int32_t>(schedule_graph_.nodes.size() + 1);
        if (const auto target = neighbour_of(pipeline_, own, hop)) woken_.push_back(target->stage);
      }
      schedule_graph_.nodes.push_back(node);
    }
  }

  const Pipeline& pipeline_;
  ScheduleGraph& schedule_graph_;
  std::vector<size_t> next_;
  std::vector<int32_t> node_of_;
  std::vector<int64_t> woken_;
};

void keep_nodes_of(const RunEnds& ends, std::vector<ScheduleNode>& nodes) {
  struct Origin {
    int32_t number = 0;
    int16_t skips = 0;
  };
  std::vector<Origin> origins(nodes.size() + 1);
  std::vector<ScheduleNode> kept;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Origin origin = origins[nodes[i].follows];
    if (std::ranges::binary_search(ends, nodes[i].stage)) {
      ScheduleNode& node = kept.emplace_back(nodes[i]);
      node.follows = origin.number;
      node.skips = origin.skips;
      origins[i + 1] = {static_cast<int32_t>(kept.size())};
    } else {
      origins[i + 1] = {origin.number, static_cast<int16_t>(origin.skips + 1)};
    }
  }
  nodes = std::move(kept);
}

/// Puts side by side the nodes that could run at once. A processor then works on several, where
/// each would have to wait for the one before.
void sort_into_waves(std::vector<ScheduleNode>& nodes, int64_t stages) {
  std::vector<int32_t> wave_of(nodes.size() + 1);
  std::vector<int32_t> reached(stages);
  std::vector<int32_t> places(nodes.size() + 2);
  for (size_t i = 0; i < nodes.size(); ++i) {
    int32_t& wave = reached[nodes[i].stage];
    wave_of[i + 1] = wave = std::max(wave, wave_of[nodes[i].follows]) + 1;
    ++places[wave + 1];
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::vector<ScheduleNode> sorted(nodes.size());
  std::vector<int32_t> number_of(nodes.size() + 1);
  for (size_t i = 0; i < nodes.size(); ++i) {
    number_of[i + 1] = ++places[wave_of[i + 1]];
    ScheduleNode& node = sorted[number_of[i + 1] - 1] = nodes[i];
    node.follows = number_of[node.follows];
  }
  nodes = std::move(sorted);
}

std::vector<CycleCall> cycles_of(const std::vector<Call>& calls) {
  constexpr int32_t kLongest = 4;  // F, I, W and `retire`.
  const auto count = static_cast<int32_t>(calls.size());
  const auto are_alike = [](const Call& one, const Call& other) {
    return one.phase == other.phase && one.chunk == other.chunk;
  };
  std::vector<CycleCall> cycles;
  for (int32_t first = 0; first < count;) {
    int32_t length = 1;
    int32_t times = 1;
    for (int32_t period = 1; period <= kLongest; ++period) {
      int32_t end = first + period;
      while (end < count && are_alike(calls[end], calls[end - period])) ++end;
      if (const int32_t fit = (end - first) / period; fit > 1 && fit * period > times * length) {
        length = period;
        times = fit;
      }
    }
    // Calls that do not repeat make one cycle together.
    if (times == 1 && !cycles.empty() && cycles.back().times == 1) cycles.back().times = 0;
    for (int32_t i = first; i < first + length; ++i) {
      cycles.push_back({calls[i].chunk, 0, calls[i].phase});
    }
    cycles.back().times = times;
    first += length * times;
  }
  return cycles;
}

ScheduleGraph::Period last_period_of(const std::vector<ScheduleNode>& nodes,
                                     const Pipeline& pipeline) {
  const int64_t passes_in_round = round_size(pipeline) * pipeline.chunks;
  ScheduleGraph::Period period;
  int64_t passes = 0;
  for (int32_t number = 0; const ScheduleNode& node : nodes) {
    ++number;
    if (node.stage == 0 && is_forward(node.phase) && ++passes % passes_in_round == 0) {
      period = {period.end, number};
    }
  }
  return period;
}

/// Those of the graph, and the passes of its steady state for each further micro-batch.
std::vector<CallCount> calls_in_v(const SteadyState& step, int64_t stage) {
  std::array<EnumTable<Phase, double>, 2> counts;
  const std::vector<CycleCall>& cycles = step.longer->cycles[stage];
  double times = 0;
  for (const CycleCall& call : cycles | std::views::reverse) {
    if (call.times > 0) times = call.times;
    counts[call.chunk][call.phase] += times;
  }
  const double further = step.rounds * static_cast<double>(step.round);
  std::vector<CallCount> all;
  for (int32_t chunk = 0; auto& own : counts) {
    own[Phase::forward] += further;
    if (step.pipeline.trains && step.pipeline.schedule == Schedule::dualpipe_v) {
      own[Phase::backward] += further;
    } else if (step.pipeline.trains) {
      own[Phase::inputs] += further;
      own[Phase::weights] += further;
    }
    for (const Phase phase : every<Phase>()) {
      if (phase != Phase::retire && own[phase] > 0) all.push_back({chunk, phase, own[phase]});
    }
    ++chunk;
  }
  return all;
}

}  // namespace

RunEnds run_ends(std::span<const int32_t> codes) {
  RunEnds ends;
  for (size_t i = 0; i < codes.size(); ++i) {
    if (i == 0 || i + 1 == codes.size() || codes[i - 1] != codes[i] || codes[i + 1] != codes[i]) {
      ends.push_back(static_cast<int16_t>(i));
    }
  }
  return ends;
}

ScheduleGraph schedule_graph_of(const Pipeline& pipeline, const RunEnds& ends) {
  ScheduleGraph schedule_graph;
  for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
    schedule_graph.calls.push_back(schedule_stage(pipeline, stage));
    schedule_graph.cycles.push_back(cycles_of(schedule_graph.calls.back()));
  }
  Sequencer(pipeline, schedule_graph).run();
  // Under those, where a call stands is no linear function of the stage.
  if (ends.empty() || pipeline.schedule == Schedule::listed ||
      pipeline.schedule == Schedule::zero_bubble || is_v_shaped(pipeline.schedule)) {
    schedule_graph.timed_stages.resize(pipeline.stages);
    std::iota(schedule_graph.timed_stages.begin(), schedule_graph.timed_stages.end(), 0);
  } else {
    schedule_graph.timed_stages = ends;
    keep_nodes_of(ends, schedule_graph.nodes);
  }
  sort_into_waves(schedule_graph.nodes, pipeline.stages);
  schedule_graph.last_period = last_period_of(schedule_graph.nodes, pipeline);
  return schedule_graph;
}

std::vector<CallCount> calls_of(const SteadyState& step, int64_t stage) {
  const Pipeline& pipeline = step.pipeline;
  std::vector<CallCount> counts;
  if (pipeline.schedule == Schedule::listed) {
    for (const Call& call : step.longer->calls[stage]) {
      if (call.phase != Phase::retire) counts.push_back({call.chunk, call.phase, 1});
    }
    return counts;
  }
  if (is_v_shaped(pipeline.schedule)) return calls_in_v(step, stage);
  counts.reserve(2 + 5 * pipeline.chunks);
  counts.assign({{0, Phase::begin, 1}, {0, Phase::finish, 1}});
  const auto all = static_cast<double>(pipeline.micro_batches);
  const bool splits = pipeline.schedule == Schedule::zero_bubble;
  for (int32_t chunk = 0; chunk < pipeline.chunks; ++chunk) {
    counts.push_back({chunk, Phase::first_forward, 1});
    counts.push_back({chunk, Phase::forward, all - 1});
    if (!pipeline.trains) continue;
    if (splits) counts.push_back({chunk, Phase::inputs, all});
    counts.push_back({chunk, splits ? Phase::weights : Phase::backward, all - 1});
    counts.push_back({chunk, splits ? Phase::last_weights : Phase::last_backward, 1});
  }
  return counts;
}

SteadyState ScheduleGraphs::of(const Pipeline& pipeline, const RunEnds& ends) {
  const bool is_gpipe = pipeline.schedule == Schedule::gpipe;
  const bool is_v = is_v_shaped(pipeline.schedule);
  const bool has_rounds = pipeline.chunks > 1 && !is_gpipe && !is_v;
  SteadyState step{.pipeline = pipeline,
                   .round = has_rounds ? round_size(pipeline) : pipeline.stages,
                   .keeps_pace = pipeline.chunks == 1 && !is_gpipe,
                   .piles_up = is_gpipe || is_v || !pipeline.trains};

  // One stage needs a first pass, a last, and one between. Several need time to fill and settle.
  const bool settles_early = step.keeps_pace && pipeline.schedule != Schedule::interleaved;
  const int64_t rounds = has_rounds && !step.piles_up           ? 3
                         : settles_early && pipeline.stages > 2 ? 2
                                                                : 4;
  Pipeline part = pipeline;
  part.micro_batches = rounds * step.round;
  if (has_rounds) {
    // A short last round has other chunks in flight, so it stays.
    part.micro_batches += pipeline.micro_batches % step.round;
    while (part.micro_batches < pipeline.micro_batches && round_size(part) != step.round)
      part.micro_batches += step.round;
  }
  const int64_t settled = part.micro_batches;
  if (pipeline.schedule == Schedule::listed || pipeline.micro_batches <= settled) {
    step.longer = cached(pipeline, ends);
    return step;
  }
  step.rounds =
      static_cast<double>(pipeline.micro_batches - settled) / static_cast<double>(step.round);
  step.longer = cached(part, ends);
  part.micro_batches -= step.round;
  if (step.piles_up) step.shorter = cached(part, ends);
  return step;
}

std::shared_ptr<const ScheduleGraph> ScheduleGraphs::cached(const Pipeline& pipeline,
                                                            const RunEnds& ends) {
  const auto key = std::tie(pipeline, ends);
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = made_.find(key); found != made_.end()) return found->second;
  }
  auto schedule_graph = std::make_shared<ScheduleGraph>(schedule_graph_of(pipeline, ends));
  size_t calls = 0;
  for (const std::vector<Call>& each : schedule_graph->calls) calls += each.size();
  if (pipeline.schedule != Schedule::listed) schedule_graph->calls.clear();
  const std::scoped_lock lock(mutex_);
  if (calls_ > kCachedCalls) {
    made_.clear();
    calls_ = 0;
  }
  calls_ += calls;
  return made_[key] = std::move(schedule_graph);
}

}  // namespace meshwright
