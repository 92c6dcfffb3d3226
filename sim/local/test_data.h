#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "planner/ir/block.h"
#include "planner/plan/plan.h"

// Samples and weights as pure functions of their place in the whole data set or model. Any rank
// can make just its own part, and a rank that picks the wrong part gets wrong numbers.
namespace meshwright {

inline constexpr int64_t kMaskedLabel = -100;

/// A sample as some rank's code made it.
struct Draw {
  int64_t sample = 0;
  int64_t data_seed = 0;  ///< Another shuffle puts other data under the same id.
  int64_t noise_seed = 0;
  int64_t nth = 0;  ///< Of the samples that this seed has drawn noise for.
  bool conditional = true;
};

class Dataset {
 public:
  explicit Dataset(const Job& job);

  /// A rank's `nth` sample, as its wiring has it.
  [[nodiscard]] Draw draw_on(Rank rank, int64_t nth) const;
  /// The sample with that id, with rank 0's shuffle and the noise of the first rank that holds it.
  [[nodiscard]] Draw draw_of(int64_t sample) const;

  /// Of `tokens`, `labels` or `positions`. A label is the next token, or `kMaskedLabel`. Under
  /// `masked_labels`, each sequence shard of each sample keeps its own number, at least one.
  [[nodiscard]] int64_t id(Feed feed, const Draw& draw, int64_t position) const;

  /// Of any other feed. Training is by flow matching: `noised` lies between a clean latent and the
  /// noise, and `target` is their difference. A patch has its channel first in `noised` and last in
  /// `target`, as in Wan. After a target's video features come those of audio.
  [[nodiscard]] float real(Feed feed, const Draw& draw, int64_t position, int64_t feature) const;

  /// The terms that a position adds to the loss.
  [[nodiscard]] int64_t targets_at(const Draw& draw, int64_t position) const;

 private:
  /// Where a position lies among the real tokens of its sequence shard.
  struct InShard {
    int64_t shard, index, length;
  };

  /// The element of the latent that a target's feature is about, if any.
  [[nodiscard]] std::optional<int64_t> element_of(int64_t position, int64_t feature) const;

  Recipe recipe_;
  Mesh mesh_;
  int64_t video_tokens_ = 0;
  int64_t patch_width_ = 0;
  std::vector<InShard> shards_;  ///< By position, if labels are masked.
};

/// The steps that a parity check covers. A second step of denoising has new values in every input,
/// so it shows what the first left behind.
inline int64_t checked_steps(const Workload& workload) { return workload.trains() ? 1 : 2; }

/// Fills `values` with a parameter's initial elements, from index `first` in row-major order.
void initial_weights(const Parameter& parameter, std::string_view name, int64_t first,
                     std::span<float> values);

/// AdamW as parity checks use it. With a tiny `eps` the first update would be the gradient's sign,
/// which magnifies rounding and hides a wrong scale.
struct Optimizer {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.95;
  double eps = 1e-3;
  double weight_decay = 0.1;
  double max_norm = 0;  ///< Only read by programs that clip.
};

/// Keeps the clipping factor finite, as in `torch.nn.utils.clip_grad_norm_`.
inline constexpr double kClipEpsilon = 1e-6;

}  // namespace meshwright
