// After the kernels of vLLM's `model_executor/layers`.

#include <algorithm>

#include "planner/lower/generation.h"

namespace meshwright {
namespace {

/// A part of a tensor is a view, and what is joined is written in its place. The engine prepares
/// the inputs of a pass while the one before runs, and its experts read their counts on the device.
bool moves_nothing(OpKind kind) {
  using enum OpKind;
  return kind == select || kind == place || kind == unstack_heads || kind == feed ||
         kind == to_host;
}

/// A residual or a factor goes into the next kernel. One kernel rotates queries and keys, one
/// stores keys and values, and one chooses and weighs the experts. Their GEMMs fetch and weigh
/// their own rows.
bool is_fused_into_another(const Op& op, const Op* before) {
  using enum OpKind;
  if (op.kind == add || op.kind == scale || op.kind == route || op.kind == pick_rows) return true;
  if (before == nullptr) return false;
  return op.kind == multiply ? before->kind == pick_rows
                             : (op.kind == rotate || op.kind == store) && before->kind == op.kind;
}

}  // namespace

void choose_serving_kernels(Block& block, const Runtime& runtime) {
  const Op* before = nullptr;
  for (Op& op : block.bodies[Entry::forward]) {
    if (is_bookkeeping(op.kind)) continue;
    if (moves_nothing(op.kind) || (runtime.fused_kernels && is_fused_into_another(op, before))) {
      op.variants[Variant::absorbed] = true;
    }
    before = &op;
  }
}

}  // namespace meshwright
