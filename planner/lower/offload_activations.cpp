#include "planner/lower/offload_activations.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace meshwright {
namespace {

Op copy_of_value(ValueId from, ValueId to, bool overlaps) {
  Op copy{OpKind::copy, {from}, {to}, {}, {}, Stream::model};
  copy.variants[Variant::beside_others] = overlaps;
  return copy;
}

/// Routes and their counts stay, since they are small.
bool is_worth_moving(const Value& value) {
  return value.scope == Scope::micro_batch && !value.on_host && !value.in_registers &&
         value.dtype != DType::int64;
}

}  // namespace

void offload_activations(Block& block, bool overlaps) {
  Body& forward = block.bodies[Entry::forward];
  Body& backward = block.bodies[Entry::backward];
  if (backward.empty()) return;
  std::vector<bool> is_read(block.values.size());
  for (const Entry entry : {Entry::backward, Entry::weights}) {
    for (const Op& op : block.bodies[entry]) {
      for (const ValueId id : op.inputs) is_read[id] = true;
    }
  }

  std::vector<ValueId> fetched(block.values.size(), -1);
  Body out;
  Body in;
  for (const Op& op : forward) {
    for (const ValueId id : op.outputs) {
      Value value = block.values[id];
      if (!is_read[id] || !is_worth_moving(value) || op.kind == OpKind::reserve) continue;
      fetched[id] = block.add(value);
      value.on_host = true;
      const ValueId kept = block.add(std::move(value));
      out.push_back(copy_of_value(id, kept, overlaps));
      in.push_back(copy_of_value(kept, fetched[id], overlaps));
    }
  }
  for (const Entry entry : {Entry::backward, Entry::weights}) {
    for (Op& op : block.bodies[entry]) {
      for (ValueId& id : op.inputs) id = fetched[id] < 0 ? id : fetched[id];
    }
  }
  forward.insert(std::ranges::find(forward, OpKind::give, &Op::kind), out.begin(), out.end());
  // Recomputation may come before the gradient is taken.
  backward.insert(backward.begin() + (backward.front().kind == OpKind::take ? 1 : 0), in.begin(),
                  in.end());
}

}  // namespace meshwright
