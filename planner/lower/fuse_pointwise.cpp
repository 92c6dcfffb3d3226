// What torch.compile does to the ops between matrix products. Inductor makes one kernel of a chain
// of pointwise ops and row-wise reductions, and its partitioner saves none of the chain's inner
// values that the backward pass can make again from one input.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "planner/lower/runtime_passes.h"

namespace meshwright {
namespace {

bool is_fusible(OpKind kind) {
  using enum OpKind;
  switch (kind) {
    case vector:
    case norm:
    case rotate:
    case repeat_heads:
    case sum_heads:
    case stack_heads:
    case unstack_heads:
    case select:
    case place:
    case swiglu:
    case activate:
    case add:
    case multiply:
    case scale:
    case norm_grad:
    case swiglu_grad:
    case activate_grad:
    case vector_weight_grad:
    case norm_weight_grad: return true;
    default: return false;
  }
}

}  // namespace

bool is_redone_when_compiled(const Body& forward, size_t index) {
  const Op& op = forward[index];
  if (op.kind != OpKind::norm && op.kind != OpKind::activate && op.kind != OpKind::scale) {
    return false;
  }
  return std::ranges::all_of(forward, [&](const Op& other) {
    return is_fusible(other.kind) || std::ranges::count(other.inputs, op.outputs[0]) == 0;
  });
}

void fuse_pointwise(Block& block) {
  // Consecutive fusible ops are a run. By value: the run that makes it, from 1.
  std::vector<int32_t> made_in(block.values.size());
  std::vector<bool> leaves_run(block.values.size());
  int32_t run = 0;
  for (Body& body : block.bodies.values) {
    ++run;
    for (Op& op : body) {
      if (op.kind == OpKind::probe) continue;
      const bool fuses = is_fusible(op.kind);
      if (!fuses) ++run;
      for (const ValueId id : op.inputs) {
        const bool is_at_hand = fuses && made_in[id] == run;
        if (is_at_hand) op.variants[Variant::joined] = true;
        if (!is_at_hand) leaves_run[id] = true;
        block.values[id].in_registers = !leaves_run[id];
      }
      // These have no kernel that another op could join.
      if (!fuses || op.kind == OpKind::vector || op.variants[Variant::absorbed]) continue;
      for (const ValueId id : op.outputs) made_in[id] = run;
    }
  }
}

}  // namespace meshwright
