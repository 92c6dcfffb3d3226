#include "ui/report/lanes.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

struct PassStyle {
  std::string_view name;
  std::string_view letter;
  Rgb color;
};

PassStyle style_of(Phase phase) {
  if (is_forward(phase)) return {"forward", "F", kBlue};
  if (phase == Phase::inputs) return {"input gradients", "I", kYellow};
  if (is_backward(phase)) return {"backward", "B", kYellow};
  if (phase == Phase::begin || phase == Phase::finish)
    return {"start and end of the step", "", kPink};
  return {"weight gradients", "W", kCyan};
}

double middle_of(const Bar& bar) { return (bar.begin + bar.end) / 2; }

double busy_seconds(const Lane& lane) {
  double busy = 0;
  for (const Bar& bar : lane.bars) busy += bar.end - bar.begin;
  return busy;
}

/// Within a call, compute only ever pauses for communication.
Lane exposed_lane(const StageTimeline& stage, const Lane& compute) {
  Lane lane{"exposed"};
  auto kernel = compute.bars.begin();
  for (const CallSpan& call : stage.calls) {
    double now = call.begin;
    const auto wait_until = [&](double then) {
      if (then - now <= 1e-9 * call.end) return;
      lane.bars.push_back({now, then, kAlarm, "wait", "Compute waits for communication"});
    };
    const auto first = kernel;
    for (; kernel != compute.bars.end() && middle_of(*kernel) < call.end; ++kernel) {
      wait_until(kernel->begin);
      now = kernel->end;
    }
    if (kernel != first) wait_until(call.end);
  }
  return lane;
}

/// Fills in the calls that have no ops, which would otherwise look idle.
void add_repeats(const StageTimeline& stage, Lane& compute) {
  const auto kernels = std::ssize(compute.bars);
  for (const auto& [call, begin, end] : stage.calls) {
    const std::span<const Bar> known(compute.bars.data(), kernels);
    const auto next = std::ranges::lower_bound(known, begin, {}, middle_of);
    const std::string_view letter = style_of(call.phase).letter;
    if (end <= begin || letter.empty() || (next != known.end() && middle_of(*next) < end)) continue;
    compute.bars.push_back({begin, end, kGrey, fmt::format("{}{}", letter, call.micro_batch),
                            "The same ops as for the micro-batches that are drawn",
                            /*is_repeat=*/true});
  }
  std::ranges::inplace_merge(compute.bars, compute.bars.begin() + kernels, {}, middle_of);
}

}  // namespace

Lane pass_lane(const Timeline& timeline, int64_t stage) {
  Lane lane{fmt::format("stage {}", stage)};
  for (const auto& [call, begin, end] : timeline.stages[stage].calls) {
    if (end <= begin) continue;
    const auto [name, letter, color] = style_of(call.phase);
    if (letter.empty()) {
      lane.bars.push_back({begin, end, color, std::string(name_of(call.phase)), std::string(name)});
      continue;
    }
    lane.bars.push_back(
        {begin, end, call.chunk % 2 == 0 ? color : mix(color, 0, 0.2),
         fmt::format("{}{}", letter, call.micro_batch),
         fmt::format("{}: micro-batch {}, chunk {}", name, call.micro_batch, call.chunk)});
  }
  return lane;
}

void append(Lane& lane, const TraceSpan& span, Rgb color) {
  // A transfer that was posted early may overlap the one before it.
  const double begin = lane.bars.empty() ? span.begin : std::max(span.begin, lane.bars.back().end);
  if (begin >= span.end) return;
  lane.bars.push_back(
      {begin, span.end, color, span.name, span.detail.empty() ? span.name : span.detail});
}

Lane block_lane(const StageTimeline& stage) {
  Lane lane{"layers"};
  for (const TraceSpan& block : stage.blocks) {
    append(lane, block, mix(kPear, 0xFFFFFF, 0.4));
  }
  return lane;
}

std::vector<Lane> stream_lanes(const StageTimeline& stage) {
  std::vector<Lane> lanes;
  for (const Stream stream : every<Stream>()) {
    const bool computes = stream == Stream::compute;
    Lane lane{fmt::format("{}{}", name_of(stream), computes ? "" : " stream")};
    for (const OpSpan& op : stage.ops) {
      if (op.stream != name_of(stream)) continue;
      append(lane, op, op.is_stall ? kOrange : computes ? kKernelColors[op.kind] : kMint);
    }
    // Against the compute that is drawn, which may be a small part of the step.
    if (computes || busy_seconds(lane) > cli::kNilShare * busy_seconds(lanes.front()))
      lanes.push_back(std::move(lane));
  }
  lanes.insert(lanes.begin() + 1, exposed_lane(stage, lanes.front()));
  add_repeats(stage, lanes.front());
  return lanes;
}

std::vector<Slice> pass_legend(const Timeline& timeline) {
  std::vector<Slice> legend;
  for (const auto& [call, begin, end] : timeline.stages.front().calls) {
    const PassStyle style = style_of(call.phase);
    if (end > begin && std::ranges::count(legend, style.color, &Slice::color) == 0) {
      legend.push_back({std::string(style.name), 0, style.color});
    }
  }
  return legend;
}

std::vector<Slice> stream_legend(const StageTimeline& stage) {
  std::vector<Slice> legend;
  for (const KernelKind kind : every<KernelKind>()) {
    if (std::ranges::count(stage.ops, kind, &OpSpan::kind) == 0) continue;
    legend.push_back({std::string(kKernelNames[kind]), 0, kKernelColors[kind]});
  }
  if (std::ranges::any_of(stage.ops, &OpSpan::is_stall)) legend.push_back({"host", 0, kOrange});
  legend.insert(legend.end(), {{"exposed", 0, kAlarm}, {"communication", 0, kMint}});
  return legend;
}

std::string detail_note(const Timeline& timeline, const Layout& layout) {
  if (timeline.detailed_micro_batches >= layout.num_micro_batches) return {};
  return fmt::format("Ops are drawn for {} of the {} micro-batches; the grey ones repeat them.",
                     format_count(timeline.detailed_micro_batches),
                     format_count(layout.num_micro_batches));
}

std::vector<Run> runs_of(const Lane& lane, double from, double to, double resolution) {
  std::vector<Run> runs;
  auto bar = std::ranges::upper_bound(lane.bars, from, {}, &Bar::end);
  while (bar != lane.bars.end() && bar->begin < to) {
    const auto first = bar;
    Run& run = runs.emplace_back();
    do {
      auto same =
          std::ranges::lower_bound(run.by_color, bar->color, {}, &std::pair<Rgb, double>::first);
      if (same == run.by_color.end() || same->first != bar->color)
        same = run.by_color.emplace(same, bar->color, 0);
      same->second += bar->end - bar->begin;
      run.busy += bar->end - bar->begin;
      ++bar;
    } while (bar != lane.bars.end() && bar->end <= first->begin + resolution);
    run.bars = {first, bar};
  }
  return runs;
}

std::vector<MemoryPoint> peaks_of(std::span<const MemoryPoint> points, double from, double to,
                                  int64_t steps) {
  std::vector<MemoryPoint> peaks;
  auto next = std::ranges::upper_bound(points.subspan(1), from, {}, &MemoryPoint::seconds);
  const double width = (to - from) / static_cast<double>(steps);
  for (int64_t step = 0; step < steps; ++step) {
    const double start = from + static_cast<double>(step) * width;
    MemoryPoint& peak = peaks.emplace_back(MemoryPoint{start, std::prev(next)->by_use});
    for (; next != points.end() && next->seconds <= start + width; ++next) {
      if (total(next->by_use) > total(peak.by_use)) peak.by_use = next->by_use;
    }
  }
  return peaks;
}

double tick_pitch(double length, int most) {
  double pitch = std::pow(10.0, std::floor(std::log10(length / most)));
  for (const double factor : {2.0, 2.5, 2.0}) pitch *= length / pitch > most ? factor : 1;
  return pitch;
}

}  // namespace meshwright::report
