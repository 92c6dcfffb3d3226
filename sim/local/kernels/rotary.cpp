#include <algorithm>
#include <cmath>
#include <numbers>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// The share of the `pair`-th frequency of `width` features that stays as it is. The rest is
/// slowed by `factor`. Waves that turn often within the original context stay, those that turn
/// seldom are slowed, and Llama 3.1 and YaRN blend differently between.
double kept_share(const RopeScaling& scaling, double theta, double pair, double width) {
  const double radians =
      static_cast<double>(scaling.original_max_position_embeddings) / (2 * std::numbers::pi);
  if (scaling.rope_type == RopeType::linear) return 0;
  if (scaling.rope_type == RopeType::llama3) {
    const double turns = radians * std::pow(theta, -2 * pair / width);
    if (turns <= scaling.low_freq_factor) return 0;
    if (turns >= scaling.high_freq_factor) return 1;
    return (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
  }
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(radians / turns) / (2 * std::log(theta));
  };
  const double fast = pair_that_turns(scaling.beta_fast);
  const double slow = pair_that_turns(scaling.beta_slow);
  const double first = std::max(scaling.truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(scaling.truncate ? std::ceil(slow) : slow, width - 1);
  if (first == last) return pair > first ? 0 : 1;
  return 1 - std::clamp((pair - first) / (last - first), 0.0, 1.0);
}

/// A pair of features turns by `frequency` × the token's coordinate on `axis`.
struct Wave {
  double frequency = 0;
  int64_t axis = 0;
};

std::vector<Wave> waves_of(const Rotary& rotary) {
  const Rope& rope = rotary.rope;
  const auto turning =
      static_cast<int64_t>(static_cast<double>(rotary.head_dim - rotary.skipped) * rope.fraction);
  const Extent axes = rotary.axes == Extent{} ? Extent{turning, 0, 0} : rotary.axes;
  std::vector<Wave> waves;
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    const auto width = static_cast<double>(axes[axis]);
    for (int64_t i = 0; 2 * i < axes[axis]; ++i) {
      const auto pair = static_cast<double>(i);
      double frequency = std::pow(rope.theta, -2 * pair / width);
      if (rope.scaling) {
        frequency = std::lerp(frequency / rope.scaling->factor, frequency,
                              kept_share(*rope.scaling, rope.theta, pair, width));
      }
      waves.push_back({frequency, rotary.pair_axes.empty() ? axis : rotary.pair_axes.at(i)});
    }
  }
  return waves;
}

/// The cell of the span's `i`-th position.
Extent cell_of(const RotarySpan& span, int64_t i) {
  if (!span.grid) return {i, i, i};
  const auto [frames, rows, columns] = *span.grid;
  const int64_t tile = span.tile;
  const int64_t square = i % (rows * columns) / (tile * tile);
  return {i / (rows * columns) % frames, square / (columns / tile) * tile + i / tile % tile,
          square % (columns / tile) * tile + i % tile};
}

Coordinates coordinates_of(const std::vector<RotarySpan>& spans, int64_t position) {
  const auto next = std::ranges::upper_bound(spans, position, {}, &RotarySpan::first);
  const RotarySpan span = next == spans.begin() ? RotarySpan{} : next[-1];
  if (next == spans.begin() && (position < 0 || !spans.empty())) return {};
  const Extent cell = cell_of(span, position - span.first);
  Coordinates place = span.origin;
  for (size_t axis = 0; axis < place.size(); ++axis)
    place[axis] += span.step[axis] * static_cast<double>(cell[axis]);
  return place;
}

double temperature_at(const Temperature& temperature, int64_t position) {
  const int64_t periods = (position + 1) / temperature.period;
  return 1 + temperature.gain * std::log1p(static_cast<double>(periods));
}

/// The dimension along which the two features of a pair lie, in [rank, token, sample, head, a, b].
int64_t pair_dim(const Rotary& rotary) { return rotary.interleaved ? 5 : 4; }

/// The cosines, the sines and the temperatures of each rank's positions. The sines are negated for
/// the first of a pair.
Tensors rotation_of(const KernelCall& call) {
  const auto& rotary = call.op.get<Rotary>();
  const std::vector<Wave> waves = waves_of(rotary);
  std::vector<double> turns;
  std::vector<double> temperatures;
  for (const Rank rank : call.cohort.ranks) {
    for (const int64_t position : indices_on(rotary.tokens, call.cohort.mesh, rank)) {
      const Coordinates place = coordinates_of(rotary.spans, position);
      for (const auto [frequency, axis] : waves) {
        turns.push_back((rotary.inverse ? -frequency : frequency) * place.at(axis));
      }
      temperatures.push_back(rotary.temperature ? temperature_at(*rotary.temperature, position)
                                                : 1);
    }
  }
  const Tensor& x = call.in[0];
  const auto by_token = [&](const std::vector<double>& values, int64_t each) {
    return at::tensor(values, at::kDouble).view({x.size(0), x.size(1), 1, 1, each});
  };
  const Tensor angles = by_token(turns, std::ssize(waves));
  const Tensor both = at::stack({-angles, angles}, pair_dim(rotary));
  const double gain = rotary.rope.scaling ? rotary.rope.scaling->attention_factor : 1;
  return {(gain * both.cos()).to(x.options()), (gain * both.sin()).to(x.options()),
          by_token(temperatures, 1).to(x.options())};
}

}  // namespace

namespace kernels {

Tensors rotate(const KernelCall& call) {
  const auto& rotary = call.op.get<Rotary>();
  const Tensors& rotation = call.constants([&] { return rotation_of(call); });
  const Tensor heads = call.in[0].unflatten(-1, {-1, rotary.head_dim});
  const int64_t end = rotary.skipped + rotation[0].size(4) * rotation[0].size(5);
  const Tensor x = heads.slice(-1, rotary.skipped, end).unflatten(-1, rotation[0].sizes().slice(4));
  Tensor y = (x * rotation[0]).addcmul_(x.flip(pair_dim(rotary)), rotation[1]).flatten(4);
  if (y.size(-1) < rotary.head_dim) {
    y = at::cat({heads.slice(-1, 0, rotary.skipped), y, heads.slice(-1, end)}, -1);
  }
  return {(rotary.temperature ? y * rotation[2] : y).flatten(3)};
}

}  // namespace kernels

}  // namespace meshwright
