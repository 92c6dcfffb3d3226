#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/nn/cache.h"
#include "planner/nn/layers.h"

namespace meshwright {

/// The positions that this rank's code gives its tokens.
Runs own_positions(const Builder& builder);

/// A value that the heads of every `tp` rank share, with all of this rank's sequence shard.
inline Node for_all_heads(Node x) { return x.builder->enter_tp(x); }

/// Without `tokens`, `rotary` takes this rank's own. Those of a joint prompt are negative.
Node rotate(Node x, Rotary rotary);

/// The op alone, on this rank's queries, keys, values and perhaps a sink.
Node attend(std::vector<Node> inputs, const Attention& attention);

/// Which keys a query sees, and how it scores them. `Attention` has the meanings.
struct Scores {
  int64_t window = 0;
  int64_t chunk = 0;
  double scale = 0;
  double soft_cap = 0;
  std::optional<Node> sink;  ///< A logit for each query head, that takes weight and gives nothing.
  bool caches =
      true;  ///< In a served model. If not, the caller caches what it makes the keys from.
};

/// Attention over the whole sequence: causal in a language model, and full in a diffusion model.
Node self_attention(Node q, Node k, Node v, int64_t head_dim, const Scores& scores = {});

/// Attention of each request's one new token to a cache that has it and those before it.
Node attend_to_cache(Node q, const CachedTokens& keys, Node values, int64_t head_dim,
                     const Scores& scores);

/// Rotary positions on the grid of a latent's patches, with about a third of a head for each axis.
Rotary grid_rotary(const Builder& builder);

enum class QkNorm : uint8_t {
  none,
  by_head,       ///< As in Qwen3.
  unweighted,    ///< By head, as in Llama 4.
  across_heads,  ///< As in MiniMax-M2.
};

struct AttentionOptions {
  bool bias = false;
  QkNorm qk_norm = QkNorm::none;
  std::optional<Rotary> rotary;  ///< It needs no `head_dim`. Its temperature is for the queries.
  Scores scores;
};

/// A language model's `q_proj`, `k_proj` and `v_proj` under `name`, and attention over them.
Node grouped_query_attention(const std::string& name, Node x, const AttentionOptions& options);

/// Attention to tokens that every rank has.
Node cross_attention(Node q, Node k, Node v, int64_t head_dim);

/// DeepSpeed-Ulysses (arXiv 2309.14509): trades all heads of some tokens for all tokens of some
/// heads, and back. Under `uaa`, or if the shards differ, members first tell each other their
/// lengths, and the all-to-alls are uneven.
class Ulysses {
 public:
  /// Each rank has so many tokens of a `prompt` before its shard.
  explicit Ulysses(Builder& builder, int64_t prompt = 0);

  /// The features must divide by the members.
  [[nodiscard]] Node to_heads(Node x) const;
  [[nodiscard]] Node to_tokens(Node x) const;

 private:
  Builder& builder_;
  Collective group_;
  LocalInt own_length_;
  int64_t whole_length_;
  std::optional<Node> own_lengths_;  ///< This rank's, once for each member.
  std::optional<Node> all_lengths_;
};

/// The length of each run, on the host.
Node lengths(Builder& builder, const Runs& runs);
Node to_host(Node counts);

}  // namespace meshwright
