#include "planner/cost/timeline.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace meshwright {

TimelineWriter::TimelineWriter(const Program& program, int64_t most_ops, double pace)
    : program_(program), pace_(pace) {
  int64_t ops = 1;  // Of all roles together, for one micro-batch.
  for (const Role& role : program.roles) {
    for (const Call& call : role.schedule) {
      micro_batches_ = std::max<int64_t>(micro_batches_, call.micro_batch + 1);
      if (call.micro_batch > 0) continue;
      for (const auto [unit, entry] : role.code->chunks[call.chunk][call.phase]) {
        ops += std::ranges::count_if(role.code->units[unit].block->bodies[entry],
                                     [](const Op& op) { return !is_bookkeeping(op.kind); });
      }
    }
  }
  timeline_.detailed_micro_batches = std::min(most_ops / ops, micro_batches_);
}

void TimelineWriter::begin_rank(int32_t index, Rank rank, const Bytes& resident) {
  timeline_.stages.resize(index + 1);
  timeline_.stages[index] = {.first_rank = rank, .memory = {{0, resident}}};
  open_.resize(index + 1);
  open_[index].allocated = resident;
}

void TimelineWriter::begin_call(int32_t index, const Call& call, double at) {
  OpenCall& open = open_[index];
  open.span = {call, at * pace_};
  open.peak = {at * pace_, open.allocated};
  open.unit = nullptr;
  open.detailed = (call.micro_batch + 1) % micro_batches_ < timeline_.detailed_micro_batches;
}

void TimelineWriter::allocate(int32_t index, double at, const Footprint& footprint) {
  OpenCall& open = open_[index];
  std::vector<MemoryPoint>& memory = timeline_.stages[index].memory;
  if (const Bytes reached = sum(open.allocated, footprint.peak);
      total(reached) > total(open.peak.by_use)) {
    open.peak = {at * pace_, reached};
    if (open.detailed) memory.push_back(open.peak);
  }
  open.allocated = sum(open.allocated, footprint.net);
  if (open.detailed && total(footprint.net) != 0) memory.push_back({at * pace_, open.allocated});
}

void TimelineWriter::stall(int32_t index, double seconds, double until) {
  if (seconds == 0 || !open_[index].detailed) return;
  timeline_.stages[index].ops.push_back(
      {{"launch", std::string(name_of(Stream::compute)), "the device waits for the host",
        (until - seconds) * pace_, until * pace_},
       KernelKind::other,
       /*is_stall=*/true});
}

void TimelineWriter::run(int32_t index, const Instruction& instruction, const Transit& span) {
  if (instruction.unit->block->name.empty()) {
    timeline_.stages[index].flat_ops.push_back({span.begin * pace_, span.end * pace_});
  }
  if (span.end == span.begin || !open_[index].detailed) return;
  const Op& op = *instruction.op;
  std::string name(op.kind == OpKind::opaque ? op.get<Opaque>().name : "");
  if (name.empty()) name = name_of(op.kind);
  if (is_communication(op.kind)) name += fmt::format(" {}", program_.mesh.name(group_of(op)));
  timeline_.stages[index].ops.push_back(
      {{std::move(name), std::string(name_of(op.stream)), describe(instruction, &program_.mesh),
        span.begin * pace_, span.end * pace_},
       kernel_kind_of(op.kind)});
  if (!is_communication(op.kind)) extend_block(index, *instruction.unit, span);
}

void TimelineWriter::extend_block(int32_t index, const Unit& unit, const Transit& span) {
  const std::string& name = unit.block->name;
  if (name.empty() || unit.block->sharded_state) return;
  StageTimeline& stage = timeline_.stages[index];
  if (std::exchange(open_[index].unit, &unit) != &unit) {
    // Without its article, and with its number if it is one of many.
    std::string own = name.substr(name.find(' ') + 1);
    if (name.starts_with("a ")) {
      own += fmt::format(" {}", program_.role_of(stage.first_rank).layer_of(unit));
    }
    stage.blocks.push_back({.name = own, .begin = span.begin * pace_});
  }
  stage.blocks.back().end = span.end * pace_;
}

void TimelineWriter::end_call(int32_t index, double stalled, double at) {
  stall(index, stalled, at);
  OpenCall& open = open_[index];
  StageTimeline& stage = timeline_.stages[index];
  open.span.end = at * pace_;
  if (!open.detailed) stage.memory.push_back(open.peak);
  stage.memory.push_back({open.span.end, open.allocated});
  if (open.span.call.phase != Phase::retire) stage.calls.push_back(open.span);
}

Timeline TimelineWriter::take(double seconds) {
  timeline_.seconds = seconds * pace_;
  return std::move(timeline_);
}

std::string chrome_trace(const Timeline& timeline) {
  std::vector<RankTrace> traces;
  for (const StageTimeline& stage : timeline.stages) {
    const std::string name =
        fmt::format("rank {} (stage {}, predicted)", stage.first_rank, traces.size());
    RankTrace& trace = traces.emplace_back(
        RankTrace{stage.first_rank, name, {stage.ops.begin(), stage.ops.end()}});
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
