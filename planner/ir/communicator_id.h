#pragma once

#include <compare>
#include <vector>

#include "planner/ir/op.h"
#include "planner/mesh/mesh.h"

namespace meshwright {

/// Which of a rank's communicators an op runs on. Each runs its ops in the order in which they
/// were started, as NCCL's do. A group has one; two of its members have one for each channel and
/// direction.
struct CommunicatorId {
  Group group;
  bool is_pair = false;
  Channel channel = Channel::forward;
  int64_t sender = 0;  ///< By their indices in the group.
  int64_t receiver = 0;
  auto operator<=>(const CommunicatorId&) const = default;
};

CommunicatorId communicator_of(const Op& op, const Mesh& mesh, Rank rank);

/// The ranks that share that communicator with `rank`, by their index in it.
std::vector<Rank> members_of(const CommunicatorId& id, const Mesh& mesh, Rank rank);

}  // namespace meshwright
