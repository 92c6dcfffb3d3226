#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// Llama 3.1 keeps the waves that turn often within the original context, slows those that turn
/// seldom by `factor`, and blends between.
double scaled_frequency(double frequency, const RopeScaling& scaling) {
  const double turns = frequency * static_cast<double>(scaling.original_max_position_embeddings) /
                       (2 * std::numbers::pi);
  if (turns <= scaling.low_freq_factor) return frequency / scaling.factor;
  if (turns >= scaling.high_freq_factor) return frequency;
  const double kept =
      (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
  return std::lerp(frequency / scaling.factor, frequency, kept);
}

/// A pair of features turns by `frequency` × (position / `stride` % `period`).
struct Wave {
  double frequency = 0;
  int64_t stride = 1;
  int64_t period = std::numeric_limits<int64_t>::max();
};

std::vector<Wave> waves_of(const Rotary& rotary) {
  std::vector<Wave> waves(rotary.skipped / 2);
  const auto add_axis = [&](int64_t pairs, Wave wave) {
    for (int64_t i = 0; i < pairs; ++i) {
      wave.frequency =
          std::pow(rotary.rope.theta, -static_cast<double>(i) / static_cast<double>(pairs));
      if (rotary.rope.scaling)
        wave.frequency = scaled_frequency(wave.frequency, *rotary.rope.scaling);
      waves.push_back(wave);
    }
  };
  const auto [frames, rows, columns] = rotary.grid.value_or(Extent{1, 1, 1});
  const Extent axes = rotary.grid ? rotary.axes : Extent{rotary.head_dim - rotary.skipped, 0, 0};
  add_axis(axes[0] / 2, {.stride = rows * columns});
  add_axis(axes[1] / 2, {.stride = columns, .period = rows});
  add_axis(axes[2] / 2, {.period = columns});
  return waves;
}

/// The dimension along which the two features of a pair lie, in [rank, token, sample, head, a, b].
int64_t pair_dim(const Rotary& rotary) { return rotary.interleaved ? 5 : 4; }

/// The cosines and sines of each rank's positions. The sines are negated for the first of a pair.
Tensors rotation_of(const KernelCall& call) {
  const auto& rotary = call.op.get<Rotary>();
  const std::vector<Wave> waves = waves_of(rotary);
  std::vector<double> turns;
  for (const Rank rank : call.cohort.ranks) {
    for (const int64_t position : indices_on(rotary.tokens, call.cohort.mesh, rank)) {
      for (const Wave& wave : waves) {
        const int64_t coordinate = std::max<int64_t>(position, 0) / wave.stride % wave.period;
        turns.push_back(wave.frequency *
                        static_cast<double>(rotary.inverse ? -coordinate : coordinate));
      }
    }
  }
  const Tensor& x = call.in[0];
  const Tensor angles = at::tensor(turns, at::kDouble).view({x.size(0), x.size(1), 1, 1, -1});
  const Tensor both = at::stack({-angles, angles}, pair_dim(rotary));
  return {both.cos().to(x.options()), both.sin().to(x.options())};
}

}  // namespace

namespace kernels {

Tensors rotate(const KernelCall& call) {
  const Tensors& rotation = call.constants([&] { return rotation_of(call); });
  const Tensor x = call.in[0].unflatten(-1, {-1, rotation[0].size(4), rotation[0].size(5)});
  const Tensor partners = x.flip(pair_dim(call.op.get<Rotary>()));
  return {(x * rotation[0]).addcmul_(partners, rotation[1]).flatten(3)};
}

}  // namespace kernels

}  // namespace meshwright
