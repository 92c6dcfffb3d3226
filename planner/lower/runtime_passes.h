#pragma once

#include <cstdint>

#include "planner/ir/block.h"
#include "planner/job/runtime.h"

// The passes that write the keys of `runtime` into a block, so that what is costed is what is
// verified and run. `compile` has their order.
namespace meshwright {

/// Where the user's stack draws masks.
struct Dropout {
  bool hidden = false;
  bool attention = false;
};

inline Dropout dropout_of(const Workload& workload) {
  return {workload.trains() && workload.hidden_dropout > 0,
          workload.trains() && workload.attention_dropout > 0};
}

/// Makes the projections of one input, such as Q, K and V, one GEMM of a forward body.
void fuse_projections(Block& block);

/// Makes each of `tp` ranks that hold the same send only its part, and the receivers gather them.
/// It rewrites a forward body, and the gradients then return in the same way.
void scatter_transfers(Block& block, int64_t tp);

/// As Megatron's column-parallel layer: gathers its input beside the GEMM for the input's gradient,
/// and reduces that gradient beside the GEMM for the weights'.
void overlap_tp_backward(Block& block);

/// Gives each op its `variants`.
void choose_kernels(Block& block, const Runtime& runtime, Dropout dropout);

/// Marks each op with what issues it on the host.
void choose_issuer(Block& block, const Runtime& runtime, bool trains);

/// The weights of routes are applied within the experts' activation, as in Megatron.
void fuse_routing(Block& block);

/// As DeepEP, which sends a token once to each node and rank that has any of its experts.
void fuse_dispatch(Block& block);

/// Whether a compiled backward pass runs that op again, and so need not save its result.
bool is_redone_when_compiled(const Body& forward, size_t index);

/// Marks the ops that join the kernel before them, and the values that never leave such a kernel.
void fuse_pointwise(Block& block);

/// As in Megatron: one mask after the embedding, and in a layer one after attention and one after
/// the MLP. Each has a byte for each element of the residual stream.
void reserve_dropout_masks(Block& block);

/// Sets the width of the gradients, and which buffers of a bucket's block share memory.
void choose_storage(Block& block, const Runtime& runtime);

/// What only products in eight bits or four read is saved, and gathered over `tp`, in their format.
void narrow_gemm_inputs(Block& block, MatmulType type);

/// Of a bucket's block: the widths of the optimizer's state and of the working weights.
void choose_state_formats(Block& block, const Runtime& runtime, bool has_layer_matrices);

}  // namespace meshwright
