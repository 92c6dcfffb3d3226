#include "planner/ir/op.h"

namespace meshwright {

OpKind op_for(CollectiveKind collective) {
  using enum OpKind;
  constexpr EnumTable<CollectiveKind, OpKind> kOps{
      {all_reduce, all_gather, reduce_scatter, all_to_all, send}};
  return kOps[collective];
}

ValueIds operands(const Op& op) {
  ValueIds all;
  for (const ValueIds* part : {&op.outputs, &op.updates, &op.inputs}) {
    for (const ValueId id : *part) all.push_back(id);
  }
  return all;
}

ValueId handle_of(const Op& op) { return op.outputs.empty() ? source_of(op) : op.outputs[0]; }

Op wait_for(const Op& start) { return {OpKind::wait, operands(start)}; }

ValueId source_of(const Op& op) { return op.updates.empty() ? op.inputs[0] : op.updates[0]; }

Group group_of(const Op& op) {
  if (op.kind == OpKind::copy) return Group::host;
  return is_transfer(op.kind) ? op.get<Transfer>().group : op.get<Collective>().group;
}

Shape result_shape(OpKind kind, const Collective& collective, Shape input) {
  if (kind == OpKind::reduce_scatter || kind == OpKind::all_to_all || kind == OpKind::own_part) {
    input[collective.split_dim] = input.at(collective.split_dim).scaled(1, collective.members);
  }
  if (kind == OpKind::all_gather || kind == OpKind::all_to_all) {
    input[collective.join_dim] = input.at(collective.join_dim).scaled(collective.members);
  }
  return input;
}

}  // namespace meshwright
