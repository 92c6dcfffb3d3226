#include "planner/cost/footprint.h"

namespace meshwright {

Storage::Storage(const Block& block) : block_(block), also_freed_(block.values.size()) {
  bytes_.reserve(block.values.size());
  for (const Value& value : block.values) {
    bytes_.push_back(value.on_host || value.is_view ? 0 : value.copies * expected_bytes(value));
  }
}

Footprint Storage::issue(const Op& op, const OpWork& work) {
  Bytes net;
  if (op.kind == OpKind::release) {
    for (const ValueId id : op.inputs) net[block_.values[id].use] -= bytes_[id] + also_freed_[id];
  } else if (op.kind == OpKind::reduce_scatter && op.variants[Variant::in_place]) {
    also_freed_[op.inputs[0]] = -bytes_[op.outputs[0]];
  } else if (op.kind == OpKind::logit_stats_grad && op.variants[Variant::in_place]) {
    also_freed_[op.inputs[1]] = -bytes_[op.outputs[0]];
  } else if (!op.outputs.empty()) {
    for (const ValueId id : op.outputs) net[block_.values[id].use] += bytes_[id];
    net[block_.values[op.outputs.back()].use] += work.saved;
    also_freed_[op.outputs.back()] += work.saved;
  }
  Footprint footprint{net, total(net) < 0 ? Bytes{} : net};
  footprint.peak[Use::activations] += work.workspace;
  return footprint;
}

Bytes Storage::resident() const {
  if (!block_.sharded_state) return {};
  const ShardedState& state = *block_.sharded_state;
  ValueIds kept = state.moments;
  kept.push_back(state.master);
  if (state.ddp_bucket) kept.push_back(*state.ddp_bucket);
  Bytes bytes;
  for (const ValueId id : kept) bytes[block_.values[id].use] += bytes_[id];
  return bytes;
}

}  // namespace meshwright
