#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/ir/size.h"
#include "planner/job/workload.h"

// Rotary positions (Su et al., arXiv 2104.09864).
namespace meshwright {

enum class RopeType : uint8_t { llama3, linear, yarn };
template <>
inline constexpr auto kNames<RopeType> = names("llama3", "linear", "yarn");

/// How the slow frequencies are stretched for a longer context, under Hugging Face's names.
struct RopeScaling {
  double factor = 1;
  double low_freq_factor = 1;  ///< This and the next are Llama 3.1's.
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;
  RopeType rope_type = RopeType::llama3;
  // YaRN (Peng et al., arXiv 2309.00071).
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;
  double attention_factor = 1;  ///< Multiplies the features that turn.
  double mscale_all_dim = 0;    ///< Latent attention scales its scores by `yarn_gain` squared.
  bool operator==(const RopeScaling&) const = default;
};

inline double yarn_gain(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

struct Rope {
  double theta = 10'000;
  std::optional<RopeScaling> scaling;
  double fraction = 1;  ///< Of a head's features, the first so many turn.
  bool operator==(const Rope&) const = default;
};

/// A frame, a row and a column.
using Coordinates = std::array<double, 3>;

/// The positions from `first` up to the next span's.
struct RotarySpan {
  int64_t first = 0;
  Coordinates origin{};
  /// The positions fill it row by row, and then start again. Without one, each position moves on
  /// by one along all three axes, as text does.
  std::optional<Extent> grid;
  int64_t tile = 1;  ///< A frame is filled in squares of this side, which later merge.
  Coordinates step{1, 1, 1};
};

/// Llama 4 multiplies a query at position p by 1 + `gain` × log(1 + ⌊(p + 1) / `period`⌋).
struct Temperature {
  int64_t period = 8192;
  double gain = 0.1;
  bool operator==(const Temperature&) const = default;
};

struct Rotary {
  Rope rope;
  int64_t head_dim;
  Runs tokens;
  int64_t skipped = 0;       ///< Features at the start of each head that do not turn.
  bool interleaved = false;  ///< Pairs are neighbours, not half of the turning features apart.
  /// In order. Positions before the first do not turn. None stands for text from position 0.
  std::vector<RotarySpan> spans;
  /// The features of a head that turn with frame, row and column, each with frequencies of its
  /// own. Without them there is one range of frequencies,
  Extent axes{};
  std::vector<int64_t> pair_axes;  ///< and these say which axis each pair follows (M-RoPE).
  std::optional<Temperature> temperature;
  bool inverse = false;
};

}  // namespace meshwright
