#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "planner/cost/timeline.h"
#include "ui/report/breakdown.h"

// A timeline as rows of bars, thinned out to what a screen can resolve.
namespace meshwright::report {

struct Bar {
  double begin = 0;
  double end = 0;
  Rgb color = 0;
  std::string label;
  std::string detail;
  bool is_repeat = false;  ///< It stands for a pass whose ops are not drawn.
};

struct Lane {
  std::string name;
  std::vector<Bar> bars;  ///< In order, and none overlaps the next.
};

/// A stage's passes. The gaps between them are the bubble.
Lane pass_lane(const Timeline& timeline, int64_t stage);

/// The layer, the embedding or the head that each kernel belongs to.
Lane block_lane(const StageTimeline& stage);

/// Compute, then the times at which it waits for communication, then each stream that is not nil.
std::vector<Lane> stream_lanes(const StageTimeline& stage);

/// Adds a span, less any part that overlaps the one before it.
void append(Lane& lane, const TraceSpan& span, Rgb color);

/// The colours of `pass_lane`.
std::vector<Slice> pass_legend(const Timeline& timeline);

/// The colours of `stream_lanes`.
std::vector<Slice> stream_legend(const StageTimeline& stage);

/// Says which micro-batches have no ops, if some have none.
std::string detail_note(const Timeline& timeline, const Layout& layout);

/// One bar, or neighbours that are too narrow to tell apart.
struct Run {
  std::span<const Bar> bars;
  double busy = 0;  ///< The seconds that they cover.
  /// Those seconds by colour, in the order of the colours' values, so that neighbours stack alike.
  boost::container::small_vector<std::pair<Rgb, double>, 6> by_color;

  [[nodiscard]] double begin() const { return bars.front().begin; }
  [[nodiscard]] double end() const { return bars.back().end; }
};

/// The bars between two times, with those that lie within `resolution` seconds merged.
std::vector<Run> runs_of(const Lane& lane, double from, double to, double resolution);

/// Memory at the start of each of `steps` equal intervals, raised to the peak within it.
std::vector<MemoryPoint> peaks_of(std::span<const MemoryPoint> points, double from, double to,
                                  int64_t steps);

/// The round distance between at most `most` ticks on an axis of this length.
double tick_pitch(double length, int most = 10);

}  // namespace meshwright::report
