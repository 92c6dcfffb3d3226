#pragma once

#include <optional>
#include <span>

#include "planner/cluster/profile.h"

// Times read off a profile, for shapes that it may not hold. Each gives nothing if the profile has
// no such curve.
namespace meshwright {

/// Straight lines between the timings, on logarithmic axes. Below the smallest size the time stays
/// the same, and above the largest the bandwidth does.
std::optional<double> seconds_at(std::span<const SizeTiming> timings, double bytes);

/// At the rate of the measured shapes that are most like this one, but no sooner than the quickest.
std::optional<double> gemm_seconds(std::span<const GemmTiming> timings, double m, double n,
                                   double k);
std::optional<double> attention_seconds(std::span<const AttentionTiming> timings, double tokens,
                                        double heads, double head_dim, bool backward);

}  // namespace meshwright
