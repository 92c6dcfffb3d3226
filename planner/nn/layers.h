#pragma once

#include <optional>
#include <string>

#include "planner/nn/builder.h"

// Parallel-aware layers. They take the sizes of the whole model and add the collectives that the
// split calls for, so a model reads like its single-GPU definition.
//
// Tensor parallelism follows Megatron-LM (arXiv 1909.08053, and 2205.05198 for its sequence
// parallelism): a column linear leaves the features split over `tp`, and a row linear sums them
// back into the residual stream.
namespace meshwright {

/// `b` may have a size of 1 where `a` has more.
Node operator+(Node a, Node b);
Node operator*(Node a, Node b);
Node affine(Node x, double factor, double offset = 0);
Node activate(Function function, Node x);
Node swiglu(Node gate, Node up, Gating gating = {});
/// `cap` × tanh(x / `cap`), unless `cap` is 0.
Node soft_cap(Node x, double cap);

/// `length` features from `first` on, of each of `heads` equal parts. Past the end they are zeros.
Node slice(Node x, int64_t first, int64_t length, int64_t heads = 1);
/// The features of `a`, then those of `b`, in each of `heads` equal parts.
Node concat(Node a, Node b, int64_t heads = 1);
/// How many of this rank's tokens are a joint prompt's.
inline int64_t own_prompt(const Builder& builder) {
  return prompt_share(builder.part(), builder.recipe().workload, builder.parallel());
}
/// The tokens of `prompt`, then those of `patches`, as `Prompt::joint` has them.
Node join_tokens(Node prompt, Node patches);
/// The two parts of such a value.
Node prompt_of(Node x);
Node patches_of(Node x);
/// Each run of `width` features, `times` over.
Node repeat(Node x, int64_t width, int64_t times);
/// Cuts the features into parts and lays those along the tokens, and the reverse.
Node stack_heads(Node x, int64_t parts);
Node unstack_heads(Node x, int64_t parts);

/// The residual stream, as the block before gave it.
Node take_stream(Builder& builder, int64_t width);
/// Makes a value that is alike over `tp` lie as the residual stream does, and the reverse.
Node into_stream(Node x);
Node out_of_stream(Node x);

/// A learned vector that broadcasts against `like`. With `parallel`, each `tp` rank has its part.
Node learned(const std::string& name, Node like, int64_t width, double mean = 0,
             bool parallel = false);

struct NormOptions {
  bool centered = false;      ///< LayerNorm, with a bias if it has a name.
  int64_t width = 0;          ///< Of each head, if heads are normalised one by one.
  std::optional<double> eps;  ///< In place of the part's.
};

inline constexpr NormOptions kLayerNorm{.centered = true};

/// Without a name it has no weights. Features that `tp` splits are normalised as a whole.
Node norm(const std::string& name, Node x, NormOptions options = {});

/// One RMSNorm over all `heads` of a column linear, of which `tp` ranks may hold copies.
Node norm_across_heads(const std::string& name, Node x, int64_t heads, int64_t head_dim);

/// A norm before or after a layer's attention or MLP: the module `norms` of `recompute`.
Node branch_norm(const std::string& name, Node x, NormOptions options = {});

/// A matrix for each run of tokens: experts, heads or modalities.
struct Stack {
  int64_t count = 1;
  Slice own;
  Node rows;  ///< How many each of this rank's matrices takes, on the host.
  Owners owners = Owners::dense;
  bool split_over_tp = false;
};

struct LinearOptions {
  bool bias = false;
  double gain = 1;  ///< Scales the test weights.
  std::optional<Stack> stack;
  /// Of a column linear with fewer groups than ranks, as with KV heads: neighbouring ranks hold
  /// copies. Otherwise groups that do not divide are padded,
  bool may_copy = false;
  int64_t inputs = 0;   ///< and the row linear that follows must be told how many are real.
  bool routed = false;  ///< Of an MLP: it stands for routed experts.
  Gating gating;        ///< Of `gated_mlp`.
  bool sums = true;     ///< Of a row linear or an MLP. If not, the caller sums over `tp`.
};

/// Every `tp` rank holds all of it.
Node linear(const std::string& name, Node x, int64_t features, const LinearOptions& options = {});

/// Makes `groups` × `width` features, and never splits a group. Experts are split over `etp` in
/// place of `tp`.
Node column_linear(const std::string& name, Node x, int64_t groups, int64_t width = 1,
                   const LinearOptions& options = {});
/// The weights that `column_linear` would multiply `x` by, for another op to read.
Node column_weights(const std::string& name, Node x, int64_t groups, int64_t width);
Node row_linear(const std::string& name, Node x, int64_t features, LinearOptions options = {});

/// `gate_proj`, `up_proj` and `down_proj` under `name`.
Node gated_mlp(const std::string& name, Node x, int64_t width, const LinearOptions& options);

/// `up_proj`, `function` and `down_proj` under `name`.
Node plain_mlp(const std::string& name, Node x, int64_t width, Function function,
               const LinearOptions& options);

/// The first half of a plain MLP: a column linear, and the tanh approximation of GELU.
Node gelu_linear(const std::string& name, Node x, int64_t width, bool bias);

/// `linear_1` and `linear_2` under `name`, with `function` between them, as diffusers embeds a
/// condition.
Node two_layers(const std::string& name, Node x, Function function, int64_t width);

/// Adaptive LayerNorm. `table` has vectors as wide as `x`, of which these two are used.
Node modulate(Node x, Node table, int64_t shift, int64_t scale);

/// What `recompute` calls the second half of such a layer.
inline RecomputeModule mlp_module(bool has_experts) {
  return has_experts ? RecomputeModule::moe : RecomputeModule::mlp;
}

/// The `gain` of a layer's last linear. As in GPT-2, the residual stream and its rounding error
/// then do not grow with depth.
double residual_gain(const Part& part);

/// The deviation of test biases and norm weights.
inline constexpr double kVectorDeviation = 0.2;

/// The deviation of weights that keep their outputs as large as their inputs.
double unit_gain(int64_t fan_in);

}  // namespace meshwright
