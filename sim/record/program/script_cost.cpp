#include "sim/record/program/script_cost.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "planner/ir/op_work.h"

namespace meshwright {
namespace {

/// A stage may be several classes of ranks, which run the same ops. The first stands for it.
template <class OfClass, class RankOf>
std::vector<OfClass> first_of_each_stage(std::vector<OfClass> classes, const Mesh& mesh,
                                         RankOf rank_of) {
  std::map<int64_t, OfClass> by_stage;
  for (OfClass& each : classes) {
    const int64_t stage = mesh[Group::pp].index_of(std::invoke(rank_of, each));
    by_stage.try_emplace(stage, std::move(each));
  }
  classes.clear();
  for (auto& entry : by_stage) classes.push_back(std::move(entry.second));
  return classes;
}

bool joins_stages(const Mesh& mesh, Group group, Rank rank) {
  const Grouping& pipeline = mesh[Group::pp];
  return std::ranges::any_of(mesh[group].members(rank), [&](Rank other) {
    return pipeline.index_of(other) != pipeline.index_of(rank);
  });
}

/// A wait for another stage that outlasts the transfers themselves is the pipeline's bubble. A
/// batch is copied from the host on the compute stream, and counts as compute.
Explanation time_on(const RankCost& rank, const Mesh& mesh, double step) {
  Explanation seen;
  StepTime& time = seen.cost.time;
  time = {step, mesh[Group::pp].index_of(rank.rank), rank.compute + rank.launching, rank.launching};
  double waiting = 0;
  for (const Traffic& traffic : rank.traffic) {
    double exposed = rank.exposed.at(traffic.group);
    if (traffic.group == Group::host) {
      time.compute += exposed;
      continue;
    }
    seen.traffic.push_back(traffic);
    if (joins_stages(mesh, traffic.group, rank.rank)) exposed = std::min(exposed, traffic.seconds);
    waiting += exposed;
    if (static_cast<size_t>(traffic.group) < kCount<Group>) {
      time.exposed[traffic.group] = exposed;
    } else {
      seen.further_groups[traffic.group] = {std::string(mesh.name(traffic.group)), exposed};
    }
  }
  if (mesh[Group::pp].size() > 1) time.bubble = std::max(0.0, step - time.compute - waiting);
  return seen;
}

const Block& block_of(const ScriptProgram& script, int64_t stage) {
  return *script.program.roles[stage].code->units.front().block;
}

/// How many ops have been issued when most memory is allocated.
size_t ops_until_peak(const Block& block) {
  Storage storage(block);
  Footprint memory;
  size_t until = 0;
  for (size_t issued = 1; const Op& op : block.bodies[Entry::forward]) {
    const double before = total(memory.peak);
    memory.append(storage.issue(op, work_of(op, block)));
    if (total(memory.peak) > before) until = issued;
    ++issued;
  }
  return until;
}

LineMemory& entry_for(std::vector<LineMemory>& lines, const SourceLine& at) {
  const auto found = std::ranges::find(lines, at, &LineMemory::at);
  return found != lines.end() ? *found : lines.emplace_back(LineMemory{at});
}

void sort_largest_first(std::vector<LineMemory>& lines) {
  std::ranges::stable_sort(lines, std::greater{},
                           [](const LineMemory& line) { return total(line.by_use); });
}

}  // namespace

Explanation explain(const ScriptProgram& script, const Cluster& cluster, const Layout& layout,
                    const Runtime& runtime, double extra_memory) {
  const Mesh& mesh = script.program.mesh;
  const ProgramCost step = cost(script.program, cluster);
  const auto stages = first_of_each_stage(step.ranks, mesh, &RankCost::rank);

  std::vector<Explanation> times;
  times.reserve(stages.size());
  for (const RankCost& stage : stages) times.push_back(time_on(stage, mesh, step.seconds));
  Explanation explanation =
      std::ranges::min(times, {}, [](const Explanation& each) { return each.cost.time.bubble; });

  for (const RankCost& stage : stages) {
    const double allocated = total(stage.peak) + extra_memory;
    const double lasting = stage.peak[Use::weights] + stage.peak[Use::optimizer] + extra_memory;
    const double largest = largest_tensor(block_of(script, std::ssize(explanation.stages)));
    explanation.stages.push_back(
        {reservation_of(allocated, lasting, available_memory(cluster, layout), runtime,
                        cluster.gpu.constants, largest),
         std::ssize(explanation.stages), stage.peak});
  }
  Cost& whole = explanation.cost;
  whole.memory = std::ranges::max(explanation.stages, {}, &Memory::allocated);
  whole.mfu =
      script.model_flops / (static_cast<double>(stages.size()) * cluster.gpu.flops * step.seconds);
  whole.tokens_per_second = static_cast<double>(script.tokens.value_or(0)) / step.seconds;
  whole.host.available = cluster.node_memory();
  explanation.warnings = script.warnings;
  return explanation;
}

Timeline timeline_of(const ScriptProgram& script, const Cluster& cluster) {
  Timeline timeline = timeline_of(script.program, cluster, std::numeric_limits<int64_t>::max(), 1);
  timeline.stages = first_of_each_stage(std::move(timeline.stages), script.program.mesh,
                                        &StageTimeline::first_rank);
  for (size_t index = 0; StageTimeline& stage : timeline.stages) {
    stage.calls.clear();
    for (const auto& [call, first, last] : script.roles[index++].passes) {
      // Without a pipeline there is no bubble: a pass ends with what the next one waits for.
      if (timeline.stages.size() == 1 && !stage.calls.empty()) {
        stage.calls.back().end = stage.flat_ops[first].begin;
      }
      stage.calls.push_back({call, stage.flat_ops[first].begin, stage.flat_ops[last].end});
    }
  }
  return timeline;
}

std::vector<LineMemory> lines_at_peak(const ScriptProgram& script, int64_t stage) {
  const Block& block = block_of(script, stage);
  std::set<ValueId> live;
  for (const Op& op : std::span(block.bodies[Entry::forward]).first(ops_until_peak(block))) {
    live.insert(op.outputs.begin(), op.outputs.end());
    if (op.kind == OpKind::release) live.erase(op.inputs.front());
  }
  std::vector<LineMemory> lines;
  for (const ValueId id : live) {
    const Value& value = block.values[id];
    if (value.is_view) continue;
    const auto& [user, library] = script.roles[stage].origins[id];
    LineMemory& line = entry_for(lines, user);
    line.by_use[value.use] += expected_bytes(value);
    if (library.file.empty()) continue;
    entry_for(line.within, library).by_use[value.use] += expected_bytes(value);
  }
  sort_largest_first(lines);
  for (LineMemory& line : lines) sort_largest_first(line.within);
  return lines;
}

}  // namespace meshwright
