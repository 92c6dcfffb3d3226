#pragma once

#include "sim/local/kernels/kernel.h"

namespace meshwright {

/// The kernels of a real rank: LibTorch's fused ones where it has them for the device and the
/// operands, and otherwise the reference kernels. They take a cohort of one.
const KernelTable& native_kernels();

/// Whether flash attention takes queries like these. On a GPU it needs 16 bits, and a head size
/// that is a multiple of 8, up to 256.
bool has_fused_attention(const Tensor& q, int64_t head_dim);

/// `Attention`, as one rank has it.
struct AttentionMask {
  int64_t head_dim;
  int64_t keys;
  bool causal;
  int64_t first_query = 0;
  double scale = 0;
};

/// With the operands and results of `OpKind::attention` and `OpKind::attention_grad`.
Tensors fused_attention(const Tensors& in, const AttentionMask& mask);
Tensors fused_attention_grad(const Tensors& in, const AttentionMask& mask);

/// The same two ops, with any mask and a soft cap.
Tensors tiled_attention(const KernelCall& call);
Tensors tiled_attention_grad(const KernelCall& call);

}  // namespace meshwright
