#include "planner/cost/play.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "planner/cost/streams.h"

namespace meshwright {
namespace {

/// What a closed body did when it was last played. Only the host's lead over the device can make
/// it differ.
struct Replay {
  double lead = std::numeric_limits<double>::infinity();
  Stretch stretch;  ///< Up to its last mark.
  double launching = 0;
  boost::container::small_vector<std::pair<Group, double>, 3> exposed;

  /// If the device never waited for the host, a longer lead changes nothing.
  [[nodiscard]] bool holds_at(double other_lead) const {
    constexpr double kRounding = 1e-13;
    return other_lead >= lead - kRounding && (launching == 0 || other_lead <= lead + kRounding);
  }
};

class Player {
 public:
  Player(const Outline& outline, const BlockSummaries& blocks, const Durations& durations,
         double slowdown)
      : outline_(outline),
        blocks_(blocks),
        durations_(durations),
        slowdown_(slowdown),
        streams_(slowdown) {
    size_t marks = 0;
    for (const auto& block : blocks) {
      handles_ = std::max(handles_, block->open_handles);
      marks = std::max(marks, block->most_marks);
    }
    transits_.resize(marks);
    openings_.resize(outline.slots.size() * handles_);
    opened_.reserve(openings_.size());
  }

  void play(const Routine& routine, Phase phase, bool early, bool leads, RoutineTime& time) {
    streams_ = Streams(slowdown_);
    streams_.begin_call(0, leads);
    if (leads != leads_) replays_.clear();
    leads_ = leads;
    host_ = 0;
    collects_ = phase == Phase::first_forward;
    early_ = early;
    ++serial_;
    opened_.clear();
    if (collects_) collected_.clear();
    for (const auto [unit, entry] : routine) {
      const BodySummary& body = blocks_[outline_.slots[unit]]->bodies[entry];
      time.compute += body.compute;
      if (body.is_closed) {
        replay(body, unit, time);
      } else if (!body.marks.empty()) {
        play(body, unit, time);
      }
      put_off(body.after);
    }
    time.launching += catch_up();
    const double stall = streams_.end_call();
    time.launching += stall;
    time.sends_at += stall;
    time.seconds = streams_.now();
    note_left(time);
  }

  /// For the chunk that lies `offset` units after the one whose first pass was played last.
  void hold(int32_t offset, StageTime::ChunkTime& chunk) const {
    for (const auto [handle, reached] : collected_) {
      const Opening& begun = openings_[handle + offset * handles_];
      chunk.not_before = std::max(chunk.not_before, begun.transit.end - reached);
      chunk.held_by = begun.group;
    }
  }

 private:
  static constexpr double kAlways = std::numeric_limits<double>::max();

  /// A first pass reaches its wait for something that `begin` started.
  struct Collected {
    int32_t handle;
    double reached;
  };
  struct Opening {
    Transit transit;
    double duration = 0;
    int32_t serial = 0;  ///< Of the routine that started it, until it is awaited there.
    Group group = Group::fsdp;
  };

  void put_off(const Stretch& stretch) {
    pending_ = {pending_.seconds + stretch.seconds, pending_.host + stretch.host};
  }

  /// Runs the kernels that have been put off. Returns how long they wait for the host.
  double catch_up() {
    host_ += pending_.host;
    const Stretch stretch = std::exchange(pending_, {});
    return streams_.compute(stretch.seconds, stretch.host);
  }

  void play(const BodySummary& body, int32_t unit, RoutineTime& time) {
    const std::vector<double>& durations = durations_[outline_.slots[unit]];
    for (const Seam& mark : body.marks) {
      put_off(mark.before);
      const int32_t handle = unit * handles_ + mark.handle;
      // What an earlier pass left in flight is awaited by the pipeline's recurrence.
      const bool is_left = mark.kind == Seam::close && openings_[handle].serial != serial_;
      if (is_left && !collects_) continue;

      time.launching += catch_up();
      const double reached = streams_.now();
      if (is_left) {
        collected_.push_back({handle, reached});
      } else if (mark.kind == Seam::send) {
        time.sends_at =
            early_ ? std::max(time.sends_at, reached) + durations[mark.exchange] : reached;
      } else {
        pass(mark, handle, durations[mark.exchange]);
        time.exposed[mark.group] += streams_.now() - reached;
      }
    }
  }

  void pass(const Seam& mark, int32_t handle, double duration) {
    if (mark.kind == Seam::wait) {
      streams_.wait(transits_[mark.handle]);
    } else if (mark.kind == Seam::close) {
      streams_.wait(openings_[handle].transit);
      openings_[handle].serial = 0;
    } else if (mark.kind == Seam::open) {
      openings_[handle] = {streams_.start(mark.stream, duration, 0), duration, serial_, mark.group};
      opened_.push_back(handle);
    } else {
      const bool is_posted = mark.kind == Seam::receive && early_;
      transits_[mark.handle] =
          streams_.start(mark.stream, duration, is_posted ? kAlways : mark.cover);
    }
  }

  /// A stage runs the same few bodies for all its layers.
  void replay(const BodySummary& body, int32_t unit, RoutineTime& time) {
    const Stretch before{streams_.now() + pending_.seconds, host_ + pending_.host};
    const double lead = leads_ ? 0 : before.seconds - before.host;
    auto known = std::ranges::find(replays_, &body, &KnownBody::first);
    if (known == replays_.end()) known = replays_.emplace(known, &body, std::array<Replay, 2>{});
    for (const Replay& last : known->second) {
      if (!last.holds_at(lead)) continue;
      put_off(last.stretch);
      time.launching += last.launching;
      for (const auto& [group, seconds] : last.exposed) time.exposed[group] += seconds;
      return;
    }
    RoutineTime own;
    play(body, unit, own);
    Replay& last = known->second[own.launching > 0 ? 1 : 0] = {
        lead, {streams_.now() - before.seconds, host_ - before.host}, own.launching};
    time.launching += own.launching;
    for (const Seam& mark : body.marks) {
      if (own.exposed[mark.group] == 0) continue;
      time.exposed[mark.group] += own.exposed[mark.group];
      last.exposed.emplace_back(mark.group, std::exchange(own.exposed[mark.group], 0));
    }
  }

  void note_left(RoutineTime& time) const {
    for (const int32_t handle : opened_) {
      const Opening& opening = openings_[handle];
      if (opening.serial != serial_) continue;
      time.left += opening.duration;
      time.left_until = std::max(time.left_until, opening.transit.end);
      time.left_on = opening.group;
    }
  }

  const Outline& outline_;
  const BlockSummaries& blocks_;
  const Durations& durations_;
  double slowdown_;
  Streams streams_;
  Stretch pending_;
  double host_ = 0;
  bool collects_ = false;
  bool early_ = false;
  bool leads_ = false;
  /// Without a wait for the host, and with one.
  using KnownBody = std::pair<const BodySummary*, std::array<Replay, 2>>;
  boost::container::small_vector<KnownBody, 6> replays_;
  int32_t handles_ = 0;  ///< For each unit.
  int32_t serial_ = 0;
  std::vector<Transit> transits_;
  std::vector<Opening> openings_;
  std::vector<int32_t> opened_;
  std::vector<Collected> collected_;
};

}  // namespace

std::vector<double> durations_of(const BlockSummary& block, const Mesh& mesh, Network& network) {
  std::vector<double> durations;
  durations.reserve(block.exchanges.size());
  for (const Exchange& exchange : block.exchanges) {
    durations.push_back(exchange_seconds(exchange, mesh, network));
  }
  return durations;
}

StageTime play(const Outline& outline, const BlockSummaries& blocks, const Durations& durations,
               const Layout& layout, const Runtime& runtime, double slowdown) {
  const std::vector<Chunk>& chunks = outline.stage.chunks;
  Player player(outline, blocks, durations, slowdown);
  StageTime time{.chunks = std::vector<StageTime::ChunkTime>(chunks.size())};
  time.routines.reserve(outline.distinct_chunks());
  for (int32_t chunk = 0; chunk < std::ssize(chunks); ++chunk) {
    if (outline.twins[chunk].chunk != chunk) continue;
    RoutineTimes& times = time.routines.emplace_back();
    for (const Phase phase : every<Phase>()) {
      const Routine& routine = chunks[chunk][phase];
      if (routine.empty() || phase == Phase::retire || !is_called(phase, layout.schedule)) continue;
      player.play(routine, phase, receives_early(runtime, outline.stage, phase),
                  host_leads(runtime, layout, outline.stage, phase), times[phase]);
    }
    for (size_t other = chunk; other < chunks.size(); ++other) {
      if (outline.twins[other].chunk != chunk) continue;
      time.chunks[other].routines = static_cast<int32_t>(time.routines.size() - 1);
      player.hold(outline.twins[other].offset, time.chunks[other]);
    }
  }
  return time;
}

double least_seconds(const BodySummary& body, const std::vector<double>& durations,
                     double slowdown) {
  Streams streams(slowdown);
  std::vector<Transit> transits(body.marks.size());
  for (const Seam& mark : body.marks) {
    streams.compute(mark.before.seconds, 0);
    if (mark.kind == Seam::wait) streams.wait(transits[mark.handle]);
    if (mark.kind != Seam::start) continue;
    transits[mark.handle] = streams.start(mark.stream, durations[mark.exchange], mark.cover);
  }
  return streams.now() + body.after.seconds;
}

}  // namespace meshwright
