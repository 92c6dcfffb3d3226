#pragma once

#include "sim/local/kernels/kernel.h"

namespace meshwright {

/// The kernels of a real rank: LibTorch's fused ones where it has them for the device and the
/// operands, and otherwise the reference kernels. They take a cohort of one.
const KernelTable& native_kernels();

/// Parts of that table.
void add_linear_kernels(KernelTable& table);
void add_expert_kernels(KernelTable& table);

inline Tensors reference(const KernelCall& call) { return reference_kernels()[call.op.kind](call); }

/// A matrix in eight bits, and the factor that gives back its values.
struct ScaledMatrix {
  Tensor values;
  Tensor scale;
};

ScaledMatrix in_fp8(const Tensor& x, at::ScalarType type = at::kFloat8_e4m3fn);

/// `a` times the transpose of `b`, in bf16. All sizes must be multiples of 16.
Tensor scaled_product(const ScaledMatrix& a, const ScaledMatrix& b);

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
  bool prefers_cudnn = false;  ///< To FlashAttention-2, where its kernel takes the operands.
};

/// With the operands and results of `OpKind::attention` and `OpKind::attention_grad`.
Tensors fused_attention(const Tensors& in, const AttentionMask& mask);
Tensors fused_attention_grad(const Tensors& in, const AttentionMask& mask);

/// The same two ops, with any mask and a soft cap.
Tensors tiled_attention(const KernelCall& call);
Tensors tiled_attention_grad(const KernelCall& call);

}  // namespace meshwright
