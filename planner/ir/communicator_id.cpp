#include "planner/ir/communicator_id.h"

namespace meshwright {

CommunicatorId communicator_of(const Op& op, int64_t stage) {
  if (!is_transfer(op.kind)) return {group_of(op)};
  const auto [hop, channel, copies] = op.get<Transfer>();
  if (op.kind == OpKind::send) return {Group::pp, true, channel, stage, stage + hop};
  return {Group::pp, true, channel, stage + hop, stage};
}

std::vector<Rank> members_of(const CommunicatorId& id, const Mesh& mesh, Rank rank) {
  const Grouping& grouping = mesh[id.group];
  if (!id.is_pair) return grouping.members(rank);
  return {grouping.member(rank, id.from_stage), grouping.member(rank, id.to_stage)};
}

}  // namespace meshwright
