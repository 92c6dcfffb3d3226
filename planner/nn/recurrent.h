#pragma once

#include <cstdint>
#include <string>

#include "planner/nn/layers.h"

// Layers that mix tokens by a short convolution and a scan, in place of attention. `tp` splits
// their heads. A scan needs all tokens in order, so `ulysses` and `ring` alike trade tokens for
// heads around it, as Megatron's context parallelism does.
//
// A library packs a layer's projections into one or two matrices, and its convolutions into one.
// Here each is a parameter of its own, so that `tp` cuts each by heads.
namespace meshwright {

/// Each head has a state of `key_dim` × `value_dim` numbers, and neighbouring heads share their
/// queries and keys. Mamba calls those C and B, and the heads that share them a group.
struct RecurrentLayer {
  int64_t key_heads = 0;
  int64_t heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;
  int64_t conv_kernel = 4;
  bool conv_bias = false;
  bool bias = false;  ///< Of the projections.
  int64_t chunk = 64;
  double least_step = 0;
};

/// Gated DeltaNet (arXiv 2412.06464). Under `name` are `in_proj_` and `conv1d_` `q`, `k` and `v`;
/// `in_proj_` `z`, `a` and `b`; `dt_bias`, `A_log`, `norm` and `out_proj`.
Node gated_delta_net(const std::string& name, Node x, const RecurrentLayer& layer);

/// Mamba-2 (arXiv 2405.21060). Under `name` are `in_proj_` and `conv1d_` `x`, `B` and `C`;
/// `in_proj_` `z` and `dt`; `dt_bias`, `A_log`, `D`, `norm` and `out_proj`.
Node mamba2(const std::string& name, Node x, const RecurrentLayer& layer);

}  // namespace meshwright
