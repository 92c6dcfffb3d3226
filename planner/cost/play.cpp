#include "planner/cost/play.h"

#include <algorithm>
#include <limits>

namespace meshwright {
namespace {

/// What a body spends apart from the marks that are left of it.
void itemize(const TimedBlock& block, Entry entry, double slowdown, Spending& spending) {
  const BodySummary& body = block.summary->bodies[entry];
  spending.compute += body.compute;
  if (!body.is_closed) return;
  const auto exposed = exposed_in(block, entry, slowdown);
  for (const Group group : every<Group>()) spending.exposed[group] += exposed[group];
}

}  // namespace

void Player::prepare(const Layout& layout, TimedBlocks blocks, size_t buckets) {
  layout_ = &layout;
  blocks_ = blocks;
  handles_ = 0;
  size_t marks = transits_.size();
  for (const TimedBlock* block : blocks) {
    handles_ = std::max(handles_, block->summary->open_handles);
    marks = std::max(marks, block->summary->most_marks);
  }
  transits_.resize(marks);
  openings_.resize(std::max(openings_.size(), buckets * handles_));
}

template <bool kItemizes>
RoutineTime Player::play(Score score, Phase phase, Spending* spending) {
  constexpr double kAlways = std::numeric_limits<double>::max();
  const bool early = receives_early(runtime_, *layout_, phase);
  const int64_t serial = ++serial_;
  opened_.clear();
  collected_.clear();
  RoutineTime time;
  double launching = 0;
  FreeAt free_at;
  Streams streams(slowdown_);
  streams.begin_call(0, host_leads(runtime_, *layout_, phase));
  if (bounds_slowdown(*layout_, phase)) streams.bound_slowdown();

  for (const auto [bucket, slot, entry] : score) {
    const TimedBlock& block = *blocks_[slot];
    const TimedBody& body = block.bodies[entry];
    launching += streams.await_host(body.lead);
    for (const Seam& mark : body.marks) {
      streams.issue(mark.before);
      const int32_t handle = bucket * handles_ + mark.handle;
      // What an earlier routine left in flight is awaited by the pipeline's recurrence.
      const bool is_left = mark.kind == Seam::close && openings_[handle].serial != serial;
      if (is_left && phase != Phase::first_forward) continue;
      launching += streams.await_host();
      const double reached = streams.now();
      const double duration = block.durations[mark.exchange];
      if (is_left) {
        collected_.push_back({bucket, reached});
      } else if (mark.kind == Seam::open) {
        openings_[handle] = {streams.start(free_at, mark.stream, duration, 0), duration, serial,
                             mark.group};
        opened_.push_back(handle);
      } else if (mark.kind == Seam::close) {
        streams.wait(openings_[handle].transit);
        openings_[handle].serial = 0;
      } else if (mark.kind == Seam::wait) {
        streams.wait(transits_[mark.handle]);
      } else if (mark.kind == Seam::send) {
        time.sends_at = early ? std::max(time.sends_at, reached) + duration : reached;
      } else {
        const double cover = mark.kind == Seam::receive && early ? kAlways : mark.cover;
        transits_[mark.handle] = streams.start(free_at, mark.stream, duration, cover);
      }
      if constexpr (kItemizes) spending->exposed[mark.group] += streams.now() - reached;
    }
    streams.issue(body.after);
    streams.credit(block.summary->bodies[entry].compute);
    if constexpr (kItemizes) itemize(block, entry, slowdown_, *spending);
  }

  launching += streams.await_host();
  const double stall = streams.end_call();
  if constexpr (kItemizes) spending->launching = launching + stall;
  time.sends_at += stall;
  time.seconds = streams.now();
  note_left(time);
  return time;
}

void Player::note_left(RoutineTime& time) const {
  for (const int32_t handle : opened_) {
    const Opening& opening = openings_[handle];
    if (opening.serial != serial_) continue;
    time.left += opening.duration;
    time.left_until = std::max(time.left_until, opening.transit.end);
    time.left_on = opening.group;
  }
}

UpkeepTime Player::play(const UpkeepScore& score) {
  UpkeepTime time{.begin = play<false>(score.begin, Phase::begin, nullptr)};
  time.arrivals.resize(score.holders.size());
  for (const int32_t handle : opened_) {
    time.arrivals[handle / handles_] = {openings_[handle].transit.end, openings_[handle].group};
  }
  time.finish = play<false>(score.finish, Phase::finish, nullptr);
  return time;
}

void Player::play(const StageScore& stage, const UpkeepTime& upkeep, StageTime& time) {
  time.routines.resize(stage.passes.size());
  time.chunks.resize(stage.chunks.size());
  for (int32_t passes = 0; passes < std::ssize(stage.passes); ++passes) {
    RoutineTimes& times = time.routines[passes];
    // The first forward pass comes last, so that what it collects is still there.
    for (const Phase phase : {Phase::forward, Phase::backward, Phase::last_backward, Phase::inputs,
                              Phase::weights, Phase::last_weights, Phase::first_forward}) {
      const Score score = stage.passes[passes][phase];
      const bool runs = !score.empty() && is_called(phase, layout_->schedule);
      times[phase] = runs ? play<false>(score, phase, nullptr) : RoutineTime{};
    }
    for (size_t chunk = 0; chunk < stage.chunks.size(); ++chunk) {
      if (stage.chunks[chunk].passes != passes) continue;
      Deadline not_before;
      for (const auto [bucket, reached] : collected_) {
        const Deadline& arrival = upkeep.arrivals[stage.chunks[chunk].first_bucket + bucket];
        not_before = {std::max(not_before.at, arrival.at - reached), arrival.group};
      }
      time.chunks[chunk] = {passes, not_before};
    }
  }
  time.routines.front()[Phase::begin] = upkeep.begin;
  time.routines.front()[Phase::finish] = upkeep.finish;
}

Spending Player::spending(Score score, Phase phase) {
  Spending spending;
  play<true>(score, phase, &spending);
  return spending;
}

}  // namespace meshwright
