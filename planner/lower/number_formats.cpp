// The runtime passes that say in how many bytes the user's stack keeps a value. They are only
// costed: the simulator and the executor compute in the value's `dtype`.

#include <algorithm>
#include <ranges>
#include <vector>

#include "planner/lower/runtime_passes.h"

namespace meshwright {
namespace {

/// Of an activation that is cast for a product; 0 if the wide one is saved. Scales by row serve
/// only one of the two products that read an input, so torchao casts again for the other.
double narrow_bytes(MatmulType type) {
  if (type == MatmulType::nvfp4) return bytes_of(Format::nvfp4);
  if (type == MatmulType::fp8) return 1;
  return type == MatmulType::mxfp8 || type == MatmulType::fp8_blockwise ? 1 + 1.0 / 32 : 0;
}

bool is_narrow_gemm(const Op& op) {
  return op.variants[Variant::in_fp8] || op.variants[Variant::in_fp4];
}

}  // namespace

void narrow_gemm_inputs(Block& block, MatmulType type) {
  const double bytes = narrow_bytes(type);
  if (bytes == 0) return;
  // Backwards, so that a gather is known to be narrow before its input is.
  std::vector<bool> is_needed_wide(block.values.size());
  for (const Body& body : block.bodies.values | std::views::reverse) {
    for (const Op& op : body | std::views::reverse) {
      if (op.kind == OpKind::wait || op.kind == OpKind::probe) continue;
      const bool takes_narrow =
          is_narrow_gemm(op) || (op.kind == OpKind::all_gather && !is_needed_wide[op.outputs[0]]);
      for (const ValueId id : op.inputs) is_needed_wide[id] = is_needed_wide[id] || !takes_narrow;
    }
  }
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      if (!is_narrow_gemm(op) && op.kind != OpKind::all_gather) continue;
      for (const ValueId id : op.inputs) {
        Value& value = block.values[id];
        if (is_needed_wide[id] || value.scope != Scope::micro_batch) continue;
        if (value.dtype != DType::int64) value.element_bytes = bytes;
      }
    }
  }
}

void choose_state_formats(Block& block, const Runtime& runtime, bool has_layer_matrices) {
  const ShardedState& state = block.sharded_state.value();
  if (state.bucket.replication.frozen) return;
  for (const ValueId id : state.moments) {
    if (runtime.optimizer_dtype != Format::fp32) {
      block.values[id].element_bytes = bytes_of(runtime.optimizer_dtype);
    }
  }
  if (runtime.optimizer == OptimizerKind::muon && has_layer_matrices) {
    block.values[state.moments.back()].in_registers = true;  // It has no second moment.
    for (Op& op : block.bodies[Entry::update]) {
      op.variants[Variant::orthogonalized] = op.kind == OpKind::adamw;
    }
  }
  if (state.master == buffer::kWeights) return;

  Value& working = block.values[buffer::kWeights];
  const bool narrows = runtime.gather_dtype && has_layer_matrices;
  if (!runtime.master_weights) block.values[state.master].element_bytes = bytes_of(working.dtype);
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      if (op.kind != OpKind::cast) continue;
      Value& result = block.values[op.outputs[0]];
      if (narrows) result.element_bytes = bytes_of(*runtime.gather_dtype);
      if (!narrows && !runtime.master_weights) {
        op.variants[Variant::absorbed] = result.is_view = true;
      }
    }
  }
  if (narrows) working.element_bytes = bytes_of(*runtime.gather_dtype);
  // Transformer Engine casts each matrix once a step, and keeps it by rows and by columns
  // (`get_weight_workspace`, under Megatron's `is_first_microbatch`).
  const bool keeps_casts = runtime.fused_kernels && runtime.fused_accumulation && !runtime.compile;
  if (runtime.matmul_dtype && keeps_casts && !narrows && has_layer_matrices &&
      !state.weights_for_each_use) {
    working.copies = 1 + 2 * narrow_bytes(*runtime.matmul_dtype) / bytes_of(working.dtype);
  }
}

}  // namespace meshwright
