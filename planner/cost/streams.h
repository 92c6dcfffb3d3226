#pragma once

#include <algorithm>
#include <limits>
#include <utility>

#include "planner/ir/op.h"

namespace meshwright {

/// Kernels with no communication between them.
struct Segment {
  double seconds = 0;
  double host = 0;  ///< That the host needs to issue them.
};

/// When a collective occupies its stream.
struct Transit {
  double begin = 0;
  double end = 0;
};

/// When each stream of collectives is next free. An array among the members of `Streams` would keep
/// its clocks out of registers.
using FreeAt = EnumTable<Stream, double>;

/// The clocks of one rank: its host's, and that of its compute stream. The step's time and its
/// timeline both run on these. Each clock only ever moves by a constant, or up to another.
class Streams {
 public:
  /// `slowdown` is the share of its own time that a collective takes from the compute beside it.
  explicit Streams(double slowdown) : slowdown_(slowdown) {}

  /// Of the compute stream.
  [[nodiscard]] double now() const { return now_; }

  /// Unless the host leads, it starts to issue a call's kernels only when the call begins.
  void begin_call(double at, bool host_leads) {
    host_ = now_ = std::max(now_, at);
    head_start_ = host_leads ? std::numeric_limits<double>::infinity() : 0;
    allowance_ = std::numeric_limits<double>::infinity();
  }

  /// Until the next call, collectives of buckets take their share only of the kernels that `credit`
  /// has counted. See `bounds_slowdown`.
  void bound_slowdown() { allowance_ = 0; }
  void credit(double kernel_seconds) { allowance_ += slowdown_ * kernel_seconds; }

  void issue(const Segment& segment) {
    now_ += segment.seconds;
    host_ += segment.host;
  }

  /// The device cannot finish what the host has not issued. Holds it until the host is `lead`
  /// ahead, and returns for how long.
  double await_host(double lead = 0) { return hold_until(host_ + (lead - head_start_)); }

  /// A host that leads keeps its lead for the next call. Returns how long the device waits for it.
  double end_call() { return hold_until(host_); }

  /// For `cover`, see `OpCost`. It may advance `now`.
  Transit start(FreeAt& free_at, Stream stream, double seconds, double cover) {
    const double begin = std::max(free_at[stream], now_);
    free_at[stream] = begin + std::max(0.0, seconds - cover * (1 - slowdown_));
    double taken = slowdown_ * seconds;
    if (stream == Stream::shard || stream == Stream::replica || stream == Stream::copy) {
      taken = std::min(taken, allowance_);
      allowance_ -= taken;
    }
    now_ += taken;
    return {begin, free_at[stream]};
  }

  void wait(const Transit& transit) { hold_until(transit.end); }

 private:
  double hold_until(double moment) {
    const double before = std::exchange(now_, std::max(now_, moment));
    return now_ - before;
  }

  double slowdown_;
  double now_ = 0;
  double host_ = 0;
  double head_start_ = 0;
  double allowance_ = std::numeric_limits<double>::infinity();
};

}  // namespace meshwright
