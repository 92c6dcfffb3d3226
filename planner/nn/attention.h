#pragma once

#include <optional>
#include <string>

#include "planner/nn/layers.h"

namespace meshwright {

/// The positions that this rank's code gives its tokens.
Runs own_positions(const Builder& builder);

/// A value that the heads of every `tp` rank share, with all of this rank's sequence shard.
inline Node for_all_heads(Node x) { return x.builder->enter_tp(x); }

/// `rotary` needs no `tokens`.
Node rotate(Node x, Rotary rotary);

/// Attention over the whole sequence: causal in a language model, and full in a diffusion model.
/// `sink` is a logit for each query head that takes weight and gives nothing.
Node self_attention(Node q, Node k, Node v, int64_t head_dim, std::optional<Node> sink = {});

/// Rotary positions on the grid of a latent's patches, with about a third of a head for each axis.
Rotary grid_rotary(const Builder& builder);

struct AttentionOptions {
  bool bias = false;
  bool qk_norm = false;  ///< For each head, as in Qwen3.
  std::optional<Rope> rope;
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
  explicit Ulysses(Builder& builder);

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
