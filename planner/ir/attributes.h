#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <variant>

#include "planner/ir/feed.h"
#include "planner/ir/rotary.h"
#include "planner/ir/size.h"
#include "planner/job/wiring.h"
#include "planner/job/workload.h"

// What an op needs to know besides its operands. The op table says which op takes which.
namespace meshwright {

// The dimensions of an activation. With the tokens first, a sequence shard is contiguous.
inline constexpr int kTokenDim = 0;
inline constexpr int kBatchDim = 1;
inline constexpr int kFeatureDim = 2;

struct Collective {
  Group group = Group::world;
  int64_t members = 1;
  /// `all_to_all` cuts `split_dim` into a piece for each member, and joins what arrives along
  /// `join_dim`.
  int split_dim = 0;
  int join_dim = 0;
  /// Of an `all_gather`: all members compute the same from the result, so each already has the
  /// whole gradient.
  bool used_alike = false;
  /// Of an `exchange_rows` that sends a token once to each node and rank: the rows that one token
  /// has, and the share of the members among which they are chosen.
  int64_t top_k = 0;
  double reach = 1;
  auto operator<=>(const Collective&) const = default;
};

/// A communicator runs its ops in order, so activations and gradients that share one would have
/// to be sent in the order in which they are taken. Each has its own.
enum class Channel : uint8_t { forward, backward };
template <>
inline constexpr auto kNames<Channel> = names("forward", "backward");

struct Transfer {
  int64_t hop;  ///< The peer's index in `group` minus this rank's.
  Channel channel;
  Group group = Group::pp;
  bool is_turn = false;  ///< Between a rank's own two chunks, at the tip of a V. `hop` is 0.
};

/// The number that a loss is the mean over: of these tokens, in the whole step or as if every
/// micro-batch were like this one.
struct Counting {
  Runs tokens;
  bool whole_step = false;
};

/// A rank's rows of a table, such as the vocabulary.
struct Window {
  Slice slice;
  int64_t fp32_copies = 0;  ///< Of the logits, that a loss keeps. A fused one keeps none.
};

/// Runs along one dimension, laid end to end. What lies outside the dimension reads as zeros.
struct Selection {
  int dim;
  Runs runs;
  int64_t heads = 1;  ///< Features are selected from each of this many equal parts.
};

struct Norm {
  double eps;
  int64_t width;          ///< Each run of this many features is normalised on its own.
  bool centered = false;  ///< LayerNorm, not RMSNorm.
};

struct Heads {
  int64_t head_dim;
};

/// Queries from `first_query` on attend to the first `keys` keys. Other queries get a log-sum-exp
/// so low that `merge` gives them no weight.
struct Attention {
  int64_t head_dim;  ///< Of queries and keys. Values may have another.
  LocalInt keys;
  bool causal = false;
  LocalInt first_query;
  double share = 1;     ///< Of all scores, those that a kernel must compute.
  int64_t ring = 1;     ///< Above 1, the op stands for a whole ring until `expand_rings`.
  int64_t window = 0;   ///< If set, a query sees only so many keys, of which its own is the last,
  int64_t chunk = 0;    ///< or only those in its chunk of so many positions.
  double scale = 0;     ///< Of the scores. 0 stands for the inverse root of `head_dim`.
  double soft_cap = 0;  ///< If set, a score s becomes c × tanh(s / c).
  /// What `causal`, `window` and `chunk` go by. Empty stands for the indices.
  Runs query_positions;
  Runs key_positions;
  bool paged = false;  ///< Keys and values are read from a cache, by a kernel that splits them.
  int64_t common_keys =
      0;  ///< Of a ring: so many first keys are on all members, and do not travel.
};

/// A scan over the tokens, with a state of `key_dim` rows for each head.
struct Recurrence {
  int64_t key_dim;        ///< Mamba calls it the size of the state.
  int64_t chunk = 64;     ///< Tokens that a kernel takes at once. It changes only the cost.
  double least_step = 0;  ///< The floor of a token's time step.
};

/// `gelu` is the tanh approximation, and `quick_gelu` is x × sigmoid(1.702 x).
enum class Function : uint8_t {
  silu,
  gelu,
  sigmoid,
  rsqrt,
  exact_gelu,
  quick_gelu,
  tanh,
  squared_relu,
  softplus,
  exp,
  identity
};
template <>
inline constexpr auto kNames<Function> =
    names("silu", "gelu", "sigmoid", "rsqrt", "exact_gelu", "quick_gelu", "tanh", "squared_relu",
          "softplus", "exp", "identity");

/// `function`(gate) × (up + `offset`).
struct Gating {
  Function function = Function::silu;
  double limit = 0;  ///< If set, the gate is first clamped to at most it, and `up` to within ± it.
  double offset = 0;
};

struct Affine {
  double factor = 1;
  double offset = 0;
};

/// Each token's features of `a` and of `b` are matrices with these numbers of rows.
struct Mix {
  int64_t a_rows;
  int64_t b_rows;
  bool transpose_a = false;
  bool transpose_b = false;
};

enum class Scoring : uint8_t { softmax, sigmoid };
template <>
inline constexpr auto kNames<Scoring> = names("softmax", "sigmoid");

/// A mixture of gated MLPs in place of a layer's MLP.
struct Experts {
  int64_t count = 0;  ///< Of each head. 0: the model is dense.
  int64_t top_k = 0;
  int64_t ffn = 0;
  int64_t shared = 0;  ///< Experts that every token goes through.
  int64_t heads = 1;   ///< MAGI-2 cuts a token into heads, each with experts of its own.
  Scoring scoring = Scoring::softmax;
  bool normalize = true;  ///< The chosen scores are made to add up to 1,
  double scale = 1;       ///< and then multiplied by this.
  /// DeepSeek-V3 adds a bias to the scores for the choice alone, and chooses within the best
  /// `top_groups` of `groups`.
  bool biased = false;
  int64_t groups = 1;
  int64_t top_groups = 1;
  bool operator==(const Experts&) const = default;
};

/// Where routes go. Each of `heads` equal runs of tokens has `experts` experts of its own.
struct Destinations {
  int64_t experts;
  int64_t heads = 1;
  int64_t ep = 1;
  int64_t etp = 1;
};

struct Count {
  int64_t value;
};

struct Scalar {
  double value;
};

enum class Subject : uint8_t { outputs, routes, loss, squared_norm, gradient, weights };
template <>
inline constexpr auto kNames<Subject> =
    names("outputs", "routes", "loss", "squared_norm", "gradient", "weights");

struct Probe {
  Subject subject;
  /// Of `outputs`: where they lie in the sequence, and start among the features.
  Runs tokens;
  LocalInt first_feature;
};

/// An op that we do not know, and what it costs.
struct Opaque {
  std::string name;
  double flops = 0;
  double bytes = 0;  ///< That it reads and writes.
};

using Attributes =
    std::variant<std::monostate, Collective, Transfer, Feeding, Counting, Wired, Runs, Window,
                 Selection, Norm, Rotary, Heads, Attention, Function, Affine, Mix, Experts,
                 Destinations, Count, Scalar, Probe, Opaque, Gating, Recurrence>;

}  // namespace meshwright
