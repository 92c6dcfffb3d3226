#include "planner/cost/cached/stream_simulator.h"

#include <algorithm>

namespace meshwright {
namespace {

/// What a body spends apart from the sync points that are left of it.
void itemize(const TimedBlock& block, Entry entry, double slowdown, TimeBreakdown& breakdown) {
  const BodySummary& body = block.summary->bodies[entry];
  breakdown.compute += body.compute;
  add_kernels(body.kernels, 1, breakdown.kernels);
  if (!body.is_closed) return;
  const auto exposed = exposed_in(block, entry, slowdown);
  for (const Group group : every<Group>()) breakdown.exposed[group] += exposed[group];
}

}  // namespace

void StreamSimulator::prepare(const Layout& layout, TimedBlocks blocks, size_t buckets) {
  layout_ = &layout;
  blocks_ = blocks;
  handles_ = 0;
  size_t sync_points = transits_.size();
  for (const TimedBlock* block : blocks) {
    handles_ = std::max(handles_, block->summary->open_handles);
    sync_points = std::max(sync_points, block->summary->most_sync_points);
  }
  transits_.resize(sync_points);
  openings_.resize(std::max(openings_.size(), buckets * handles_));
}

template <bool kItemizes>
RoutineTime StreamSimulator::simulate(InvocationList invocations, Phase phase,
                                      TimeBreakdown* breakdown) {
  const int64_t serial = ++serial_;
  opened_.clear();
  collected_.clear();
  RoutineTime time;
  double launching = 0;
  FreeAt free_at;
  Streams streams(slowdown_);
  streams.begin_call(0, pacing_of(runtime_, *layout_, phase));

  for (const auto [bucket, slot, entry] : invocations) {
    const TimedBlock& block = *blocks_[slot];
    const TimedBody& body = block.bodies[entry];
    launching += streams.await_host(body.lead);
    for (const SyncPoint& sync_point : body.sync_points) {
      streams.issue(sync_point.before);
      const int32_t handle = bucket * handles_ + sync_point.handle;
      // What an earlier routine left in flight is awaited by the pipeline's recurrence.
      const bool is_left =
          sync_point.kind == SyncPoint::close && openings_[handle].serial != serial;
      if (is_left && phase != Phase::first_forward) continue;
      launching += streams.await_host();
      if (is_left) {
        collected_.push_back({bucket, streams.now()});
        continue;
      }
      const double duration = block.durations[sync_point.collective];
      const bool spans_bodies =
          sync_point.kind == SyncPoint::open || sync_point.kind == SyncPoint::close;
      if (sync_point.kind == SyncPoint::open) {
        openings_[handle] = {{}, duration, serial, sync_point.group};
        opened_.push_back(handle);
      } else if (spans_bodies) {
        openings_[handle].serial = 0;
      }
      [[maybe_unused]] const double lost =
          streams.pass(sync_point, duration, free_at,
                       spans_bodies ? openings_[handle].transit : transits_[sync_point.handle]);
      if constexpr (kItemizes) breakdown->exposed[sync_point.group] += lost;
    }
    streams.issue(body.after);
    streams.credit(block.summary->bodies[entry].compute);
    if constexpr (kItemizes) itemize(block, entry, slowdown_, *breakdown);
  }

  launching += streams.await_host();
  const double stall = streams.end_call();
  if constexpr (kItemizes) breakdown->launching = launching + stall;
  time.sends_at = streams.sent_at();
  time.seconds = streams.now();
  record_in_flight(time);
  return time;
}

void StreamSimulator::record_in_flight(RoutineTime& time) const {
  for (const int32_t handle : opened_) {
    const Opening& opening = openings_[handle];
    if (opening.serial != serial_) continue;
    time.left += opening.duration;
    time.left_until = std::max(time.left_until, opening.transit.end);
    time.left_on = opening.group;
  }
}

ParameterWorkTime StreamSimulator::simulate(const ParameterWorkInvocations& invocations) {
  ParameterWorkTime time{.begin = simulate<false>(invocations.begin, Phase::begin, nullptr)};
  time.arrivals.resize(invocations.state_blocks.size());
  for (const int32_t handle : opened_) {
    time.arrivals[handle / handles_] = {openings_[handle].transit.end, openings_[handle].group};
  }
  time.finish = simulate<false>(invocations.finish, Phase::finish, nullptr);
  return time;
}

void StreamSimulator::simulate(const StageInvocations& stage,
                               const ParameterWorkTime& parameter_work, StageTime& time) {
  time.routines.resize(stage.passes.size());
  time.chunks.resize(stage.chunks.size());
  for (int32_t passes = 0; passes < std::ssize(stage.passes); ++passes) {
    RoutineTimes& times = time.routines[passes];
    const auto& lists = stage.passes[passes];
    const auto time_of = [&](Phase phase) {
      const bool runs = !lists[phase].empty() && is_called(phase, layout_->schedule);
      return runs ? simulate<false>(lists[phase], phase, nullptr) : RoutineTime{};
    };
    // The first forward pass comes last, so that what it collects is still there.
    for (const Phase phase : {Phase::backward, Phase::last_backward, Phase::inputs, Phase::weights,
                              Phase::last_weights, Phase::first_forward}) {
      times[phase] = time_of(phase);
    }
    for (size_t chunk = 0; chunk < stage.chunks.size(); ++chunk) {
      if (stage.chunks[chunk].passes != passes) continue;
      Deadline not_before;
      for (const auto [bucket, reached] : collected_) {
        const Deadline& arrival =
            parameter_work.arrivals[stage.chunks[chunk].first_bucket + bucket];
        not_before = {std::max(not_before.at, arrival.at - reached), arrival.group};
      }
      time.chunks[chunk] = {passes, not_before};
    }
    // Equal lists are stored once, and the two phases differ only in what the first collects.
    const bool is_like_first =
        collected_.empty() && lists[Phase::forward].data() == lists[Phase::first_forward].data();
    times[Phase::forward] = is_like_first ? times[Phase::first_forward] : time_of(Phase::forward);
  }
  time.routines.front()[Phase::begin] = parameter_work.begin;
  time.routines.front()[Phase::finish] = parameter_work.finish;
}

TimeBreakdown StreamSimulator::breakdown(InvocationList invocations, Phase phase) {
  TimeBreakdown breakdown;
  simulate<true>(invocations, phase, &breakdown);
  return breakdown;
}

}  // namespace meshwright
