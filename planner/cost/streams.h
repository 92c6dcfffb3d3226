#pragma once

#include <algorithm>

#include "planner/program/op.h"

namespace meshwright {

/// When an exchange occupies its stream.
struct Transit {
  double begin = 0;
  double end = 0;
};

/// The clocks of one rank: its host's, and those of its device's streams. The step's time and its
/// timeline both run on these.
class Streams {
 public:
  /// `slowdown` is the share of its own time that an exchange takes from the compute beside it.
  explicit Streams(double slowdown) : slowdown_(slowdown) {}

  /// Of the compute stream.
  [[nodiscard]] double now() const { return now_; }

  /// Unless the host leads, it starts to issue a call's kernels only when the call begins.
  void begin_call(double at, bool host_leads) {
    host_ = now_ = std::max(now_, at);
    host_leads_ = host_leads;
  }

  /// The device cannot finish what the host has not issued. Returns how long it waits for that.
  double compute(double seconds, double host) {
    host_ += host;
    return hold_until(host_leads_ ? 0 : host_, seconds);
  }

  /// A host that leads keeps its lead for the next call. Returns how long the device waits for it.
  double end_call() { return hold_until(host_, 0); }

  /// For `cover`, see `Price`. It may advance `now`.
  Transit start(Stream stream, double seconds, double cover) {
    const double begin = std::max(free_at_[stream], now_);
    free_at_[stream] = begin + std::max(0.0, seconds - cover * (1 - slowdown_));
    now_ += slowdown_ * seconds;
    return {begin, free_at_[stream]};
  }

  void wait(const Transit& transit) { hold_until(transit.end, 0); }

 private:
  double hold_until(double moment, double busy) {
    const double stall = std::max(0.0, moment - now_ - busy);
    now_ += busy + stall;
    return stall;
  }

  double slowdown_;
  double now_ = 0;
  double host_ = 0;
  bool host_leads_ = false;
  EnumTable<Stream, double> free_at_;
};

}  // namespace meshwright
