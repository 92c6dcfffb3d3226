#include "planner/cost/timeline.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/cost/streams.h"

namespace meshwright {
namespace {

/// The costs of blocks and the times of collectives, each worked out once.
class CostCache {
 public:
  CostCache(const Program& program, Network& network) : program_(program), network_(network) {}

  struct Item {
    OpCost op_cost;
    double duration;  ///< Of its collective.
  };

  const std::vector<Item>& of(const Block& block, Entry entry) {
    const auto [cached, is_new] = blocks_.try_emplace(&block);
    if (!is_new) return cached->second[entry];
    const BlockCosts op_costs = op_costs_of(block, network_.cluster().gpu, program_.job.runtime,
                                            dropout_of(program_.job.workload));
    for (const Entry each : every<Entry>()) {
      for (size_t i = 0; const OpCost& op_cost : op_costs.bodies[each]) {
        const bool communicates = is_communication(block.bodies[each][i++].kind);
        cached->second[each].push_back(
            {op_cost,
             communicates ? call_seconds(op_cost.collective, program_.mesh, network_) : 0});
      }
    }
    return cached->second[entry];
  }

 private:
  const Program& program_;
  Network& network_;
  std::map<const Block*, EnumTable<Entry, std::vector<Item>>> blocks_;
};

/// Runs the calls of one stage op by op, and records them.
class Recorder {
 public:
  /// `pace` scales time, to agree with measured runs.
  Recorder(const Program& program, int64_t index, const Gpu& gpu, double pace)
      : stage_(*program.roles[index].stage),
        layout_(program.job.layout),
        runtime_(program.job.runtime),
        pace_(pace),
        streams_(gpu.constants.overlap_slowdown),
        record_{program.mesh[Group::pp].member(0, index)} {
    for (const Unit& unit : stage_.units) {
      const Bytes resident = Storage(*unit.block, runtime_).resident();
      memory_.append({resident, resident});
    }
    record_.memory.push_back({0, memory_.net});
  }

  /// Returns when the call's result reaches the next stage.
  double run(const Call& call, double input_at, bool detailed, CostCache& cost_cache) {
    streams_.begin_call(input_at, host_leads(runtime_, layout_, call.phase));
    if (bounds_slowdown(layout_, call.phase)) streams_.bound_slowdown();
    const double begin = streams_.now();
    sent_at_ = begin;
    memory_.peak = memory_.net;
    MemoryPoint peak{begin * pace_, memory_.net};
    for (const auto [index, entry] : stage_.chunks[call.chunk][call.phase]) {
      const Unit& unit = stage_.units[index];
      const Op* op = unit.block->bodies[entry].data();
      for (const CostCache::Item& item : cost_cache.of(*unit.block, entry)) {
        const double at = streams_.now() * pace_;
        issue({op++, &unit, index, call}, item, detailed);
        memory_.append(item.op_cost.footprint);
        if (total(memory_.peak) > total(peak.by_use)) {
          peak = {at, memory_.peak};
          if (detailed) record_.memory.push_back(peak);
        }
        if (detailed && total(item.op_cost.footprint.net) != 0) {
          record_.memory.push_back({at, memory_.net});
        }
      }
    }
    const double stall = streams_.end_call();
    if (detailed) note_stall(stall, streams_.now());
    sent_at_ += stall;
    const double end = streams_.now() * pace_;
    if (!detailed) record_.memory.push_back(peak);
    record_.memory.push_back({end, memory_.net});
    if (call.phase != Phase::retire) record_.calls.push_back({call, begin * pace_, end});
    return sent_at_;
  }

  StageTimeline take() { return std::move(record_); }

 private:
  void note_stall(double stall, double until) {
    if (stall == 0) return;
    record_.ops.push_back({"launch", std::string(name_of(Stream::compute)),
                           "the device waits for the host", (until - stall) * pace_,
                           until * pace_});
  }

  void issue(const Instruction& instruction, const CostCache::Item& item, bool detailed) {
    const Op& op = *instruction.op;
    const bool early =
        is_transfer(op.kind) && receives_early(runtime_, layout_, instruction.call.phase);
    streams_.issue({item.op_cost.seconds, item.op_cost.host});
    streams_.credit(item.op_cost.seconds);
    const double stall = streams_.await_host();
    Transit span{streams_.now() - item.op_cost.seconds, streams_.now()};
    if (detailed) note_stall(stall, span.begin);
    if (op.kind == OpKind::send) {
      sent_at_ = std::max(sent_at_, streams_.now()) + (early ? item.duration : 0);
      return;
    }
    if (op.kind == OpKind::wait) {
      const auto started = in_flight_.extract(instruction.slot(handle_of(op)));
      if (started) streams_.wait(started.mapped());
    } else if (is_communication(op.kind)) {
      const double cover = early ? std::numeric_limits<double>::max() : item.op_cost.cover;
      span = in_flight_[instruction.slot(handle_of(op))] =
          streams_.start(free_at_, op.stream, item.duration, cover);
      span.begin = std::max(0.0, span.end - item.duration);
    }
    if (!detailed || span.end == span.begin) return;
    std::string name(name_of(op.kind));
    if (is_communication(op.kind)) name += fmt::format(" {}", name_of(group_of(op)));
    record_.ops.push_back({std::move(name), std::string(name_of(op.stream)), describe(instruction),
                           span.begin * pace_, span.end * pace_});
  }

  const Stage& stage_;
  const Layout& layout_;
  const Runtime& runtime_;
  double pace_;
  Streams streams_;
  FreeAt free_at_;
  std::map<Slot, Transit> in_flight_;
  double sent_at_ = 0;
  Footprint memory_;
  StageTimeline record_;
};

void require_drawable(const Job& job) {
  const Layout& layout = job.layout;
  const int64_t passes =
      std::max(job.model.layers, layout.pp() * layout.virtual_stages) * layout.num_micro_batches;
  if (passes <= limits::kDrawnPasses) return;
  throw Failure(Diagnostic{
      .rule = "input.limit",
      .key = "layout",
      .message = fmt::format("a timeline of {} passes through a layer is too long to draw",
                             format_count(passes)),
      .help = fmt::format("lower `global_batch` until there are at most {}",
                          format_count(limits::kDrawnPasses))});
}

/// Of all stages together, for one micro-batch.
int64_t ops_in(const Program& program, const ScheduleGraph& schedule_graph) {
  int64_t ops = 1;
  for (size_t index = 0; const std::vector<Call>& calls : schedule_graph.calls) {
    const Stage& stage = *program.roles[index++].stage;
    for (const Call& call : calls) {
      if (call.micro_batch > 0) continue;
      for (const auto [unit, entry] : stage.chunks[call.chunk][call.phase]) {
        ops += std::ranges::count_if(stage.units[unit].block->bodies[entry],
                                     [](const Op& op) { return !is_bookkeeping(op.kind); });
      }
    }
  }
  return ops;
}

}  // namespace

Timeline timeline_of(const Job& job, const Cluster& cluster, int64_t most_ops) {
  require_drawable(job);
  const Pipeline pipeline = pipeline_of(job.layout, job.workload);
  const Program program = lower(job);
  const ScheduleGraph schedule_graph = schedule_graph_of(pipeline);
  CostModel model(job, cluster);
  CostCache cost_cache(program, model.network());
  std::vector<Recorder> recorders;
  recorders.reserve(pipeline.stages);
  for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
    recorders.emplace_back(program, stage, cluster.gpu, model.time_correction().factor(job.layout));
  }

  Timeline timeline{.detailed_micro_batches = std::min(most_ops / ops_in(program, schedule_graph),
                                                       pipeline.micro_batches)};
  std::vector<size_t> next(pipeline.stages);
  std::vector<double> sent_at{0};
  for (const ScheduleNode& node : schedule_graph.nodes) {
    const int64_t stage = node.stage;
    // A node is the stage's next call, after any that retire.
    for (bool reached = false; !reached;) {
      const Call& call = schedule_graph.calls[stage][next[stage]++];
      reached = call.phase != Phase::retire;
      const bool detailed =
          (call.micro_batch + 1) % pipeline.micro_batches < timeline.detailed_micro_batches;
      const double sent =
          recorders[stage].run(call, reached ? sent_at[node.follows] : 0, detailed, cost_cache);
      if (reached) sent_at.push_back(sent);
    }
  }
  for (Recorder& recorder : recorders) {
    const StageTimeline& stage = timeline.stages.emplace_back(recorder.take());
    timeline.seconds = std::max(timeline.seconds, stage.calls.back().end);
  }
  return timeline;
}

std::string chrome_trace(const Timeline& timeline) {
  std::vector<RankTrace> traces;
  for (const StageTimeline& stage : timeline.stages) {
    const std::string name =
        fmt::format("rank {} (stage {}, predicted)", stage.first_rank, traces.size());
    RankTrace& trace = traces.emplace_back(RankTrace{stage.first_rank, name, stage.ops});
    for (const auto& [call, begin, end] : stage.calls) {
      const bool once = call.phase == Phase::begin || call.phase == Phase::finish;
      trace.spans.push_back({once ? std::string(name_of(call.phase))
                                  : fmt::format("{} {}", name_of(call.phase), call.micro_batch),
                             "schedule", fmt::format("chunk {}", call.chunk), begin, end});
    }
    for (const MemoryPoint& point : stage.memory) {
      trace.memory.emplace_back(point.seconds, total(point.by_use));
    }
  }
  return chrome_trace(traces);
}

}  // namespace meshwright
