#pragma once

#include <boost/container/static_vector.hpp>

#include "planner/cluster/network.h"
#include "planner/ir/block.h"

namespace meshwright {

/// A communication op, reduced to what its time depends on.
struct CollectiveCall {
  OpKind kind;
  Group group;
  int64_t hop;      ///< How many stages a transfer crosses.
  double bytes;     ///< The whole buffer, as nccl-tests counts it.
  float top_k = 0;  ///< With `reach`, as in `Collective`.
  float reach = 1;
  bool operator==(const CollectiveCall&) const = default;
};

CollectiveCall collective_call_of(const Op& op, const Block& block);
Pattern pattern_of(const CollectiveCall& collective);

/// Of the rows that go to so many ranks or nodes, the share that is sent: under DeepEP, a token
/// goes once to each place that its choices fall in.
double distinct_share(const CollectiveCall& collective, double places);

/// What each member puts on the wire. Reductions and gathers run as rings.
double bytes_sent(const CollectiveCall& collective, int64_t members);

/// The collectives that carry a collective. That is itself, but for rows that go to experts under
/// `etp`: each crosses `ep` once, and is then shared by its expert's parts.
boost::container::static_vector<CollectiveCall, 2> phases_of(const CollectiveCall& collective,
                                                             const Mesh& mesh);

double call_seconds(const CollectiveCall& collective, const Mesh& mesh, Network& network);

}  // namespace meshwright
