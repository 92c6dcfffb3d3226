#include "planner/ir/communicator_id.h"

namespace meshwright {

CommunicatorId communicator_of(const Op& op, const Mesh& mesh, Rank rank) {
  if (!is_transfer(op.kind)) return {group_of(op)};
  const auto& transfer = op.get<Transfer>();
  const int64_t own = mesh[transfer.group].index_of(rank);
  const int64_t peer = own + transfer.hop;
  const bool sends = op.kind == OpKind::send;
  return {transfer.group, true, transfer.channel, sends ? own : peer, sends ? peer : own};
}

std::vector<Rank> members_of(const CommunicatorId& id, const Mesh& mesh, Rank rank) {
  const Grouping& grouping = mesh[id.group];
  if (!id.is_pair) return grouping.members(rank);
  return {grouping.member(rank, id.sender), grouping.member(rank, id.receiver)};
}

}  // namespace meshwright
