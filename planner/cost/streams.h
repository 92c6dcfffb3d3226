#pragma once

#include <algorithm>
#include <limits>
#include <utility>

#include "planner/ir/program.h"

namespace meshwright {

/// Kernels with no communication between them.
struct Segment {
  double seconds = 0;
  double host = 0;  ///< That the host needs to issue them.
};

/// A point at which a body's compute meets its communication.
struct SyncPoint {
  enum Kind : uint8_t {
    start,
    receive,
    wait,   ///< For a start or a receive of the same body.
    send,   ///< Charged to its receiver, since NCCL moves nothing until the receive is posted.
    open,   ///< A start that another body waits for,
    close,  ///< and that wait.
  };
  Segment before;  ///< Since the sync point before.
  double cover = 0;
  Kind kind = start;
  Stream stream = Stream::compute;
  Group group = Group::host;
  // The rest is for the summaries of cached/.
  int32_t collective = 0;  ///< Into `BlockSummary::collectives`.
  /// Pairs a wait with its start: among the sync points of the body, or the block's `open` ones.
  int32_t handle = 0;
};

/// When a collective occupies its stream.
struct Transit {
  double begin = 0;
  double end = 0;
};

/// When each stream of collectives is next free. An array among the members of `Streams` would keep
/// its clocks out of registers.
using FreeAt = EnumTable<Stream, double>;

/// The clocks of one rank: its host's, and that of its compute stream. The cost of a program and
/// the search's caches both run on these. Each clock only ever moves by a constant, or up to
/// another.
class Streams {
 public:
  /// `slowdown` is the share of its own time that a collective takes from the compute beside it.
  explicit Streams(double slowdown) : slowdown_(slowdown) {}

  /// Of the compute stream.
  [[nodiscard]] double now() const { return now_; }

  /// When what the call has sent so far reaches its peer.
  [[nodiscard]] double sent_at() const { return sent_at_; }

  void begin_call(double at, const Pacing& pacing) {
    constexpr double kEndless = std::numeric_limits<double>::infinity();
    sent_at_ = host_ = now_ = std::max(now_, at);
    head_start_ = pacing.host_leads ? kEndless : 0;
    allowance_ = pacing.bounds_slowdown ? 0 : kEndless;
    receives_early_ = pacing.receives_early;
  }

  /// Counts the kernels that collectives of buckets may slow. See `Pacing::bounds_slowdown`.
  void credit(double kernel_seconds) { allowance_ += slowdown_ * kernel_seconds; }

  void issue(const Segment& segment) {
    now_ += segment.seconds;
    host_ += segment.host;
  }

  /// The device cannot finish what the host has not issued. Holds it until the host is `lead`
  /// ahead, and returns for how long.
  double await_host(double lead = 0) { return hold_until(host_ + (lead - head_start_)); }

  /// A host that leads keeps its lead for the next call. Returns how long the device waits for it.
  double end_call() {
    const double stall = hold_until(host_);
    sent_at_ += stall;
    return stall;
  }

  /// A start, of an op that takes `seconds`, sets `transit`; a wait reads it. Returns what the
  /// compute stream loses.
  double pass(const SyncPoint& point, double seconds, FreeAt& free_at, Transit& transit) {
    const double reached = now_;
    if (point.kind == SyncPoint::wait || point.kind == SyncPoint::close) {
      hold_until(transit.end);
    } else if (point.kind == SyncPoint::send) {
      sent_at_ = std::max(sent_at_, now_) + (receives_early_ ? seconds : 0);
    } else {
      const bool has_arrived = point.kind == SyncPoint::receive && receives_early_;
      transit = start(free_at, point.stream, seconds,
                      has_arrived ? std::numeric_limits<double>::max() : point.cover);
    }
    return now_ - reached;
  }

 private:
  /// For `cover`, see `OpCost`.
  Transit start(FreeAt& free_at, Stream stream, double seconds, double cover) {
    const double begin = std::max(free_at[stream], now_);
    free_at[stream] = begin + std::max(0.0, seconds - cover * (1 - slowdown_));
    double taken = slowdown_ * seconds;
    if (stream == Stream::shard || stream == Stream::replica || stream == Stream::copy) {
      taken = std::min(taken, allowance_);
      allowance_ -= taken;
    }
    now_ += taken;
    if (cover > 0) hold_until(free_at[stream]);
    return {begin, free_at[stream]};
  }

  double hold_until(double moment) {
    const double before = std::exchange(now_, std::max(now_, moment));
    return now_ - before;
  }

  double slowdown_;
  double now_ = 0;
  double host_ = 0;
  double sent_at_ = 0;
  double head_start_ = 0;
  double allowance_ = std::numeric_limits<double>::infinity();
  bool receives_early_ = false;
};

}  // namespace meshwright
