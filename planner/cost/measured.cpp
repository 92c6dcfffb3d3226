#include "planner/cost/measured.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace meshwright {
namespace {

/// Three numbers whose product is proportional to a kernel's work.
using Extents = std::array<double, 3>;

struct Sample {
  Extents extents;
  double seconds;
};

double real(int64_t count) { return static_cast<double>(count); }
double work(const Extents& extents) { return extents[0] * extents[1] * extents[2]; }

/// Shepard's inverse-distance weighting, of the logarithms. With the fourth power of the distance,
/// the many far samples do not outweigh the few near ones in three dimensions.
std::optional<double> interpolate(const std::vector<Sample>& samples, const Extents& extents) {
  if (samples.empty()) return std::nullopt;
  double weights = 0;
  double log_pace = 0;
  for (const Sample& sample : samples) {
    double squared = 1e-9;
    for (size_t i = 0; i < extents.size(); ++i) {
      squared += std::pow(std::log(extents[i] / sample.extents[i]), 2);
    }
    const double weight = 1 / (squared * squared);
    weights += weight;
    log_pace += weight * std::log(sample.seconds / work(sample.extents));
  }
  return std::max(std::exp(log_pace / weights) * work(extents),
                  std::ranges::min(samples, {}, &Sample::seconds).seconds);
}

}  // namespace

std::optional<double> seconds_at(std::span<const SizeTiming> timings, double bytes) {
  const SizeTiming* below = nullptr;
  const SizeTiming* above = nullptr;
  for (const SizeTiming& timing : timings) {
    if (real(timing.bytes) <= bytes) {
      if (below == nullptr || timing.bytes > below->bytes) below = &timing;
    } else if (above == nullptr || timing.bytes < above->bytes) {
      above = &timing;
    }
  }
  if (below == nullptr) return above == nullptr ? std::nullopt : std::optional(above->seconds);
  if (above == nullptr) return below->seconds * bytes / real(below->bytes);
  const double along =
      std::log(bytes / real(below->bytes)) / std::log(real(above->bytes) / real(below->bytes));
  return below->seconds * std::pow(above->seconds / below->seconds, along);
}

std::optional<double> gemm_seconds(std::span<const GemmTiming> timings, double m, double n,
                                   double k) {
  std::vector<Sample> samples;
  samples.reserve(timings.size());
  for (const GemmTiming& timing : timings) {
    samples.push_back({{real(timing.m), real(timing.n), real(timing.k)}, timing.seconds});
  }
  return interpolate(samples, {m, n, k});
}

std::optional<double> attention_seconds(std::span<const AttentionTiming> timings, double tokens,
                                        double heads, double head_dim, bool backward) {
  std::vector<Sample> samples;
  samples.reserve(timings.size());
  for (const AttentionTiming& timing : timings) {
    samples.push_back(
        {{std::pow(real(timing.tokens), 2), real(timing.heads), real(timing.head_dim)},
         backward ? timing.backward_s : timing.forward_s});
  }
  return interpolate(samples, {tokens * tokens, heads, head_dim});
}

}  // namespace meshwright
