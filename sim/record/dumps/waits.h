#pragma once

#include <vector>

#include "sim/record/dumps/job.h"

namespace meshwright::dumps {

struct RankOp {
  Rank rank = 0;
  const Op* op = nullptr;
};

/// A collective, a send or a receive that ranks have reached and not finished. A host runs ahead
/// of its GPU, so an op that is queued behind another has not been reached.
struct Wait {
  Channel channel;
  std::vector<RankOp> waiting;  ///< Never empty.
  std::vector<RankOp> issued;   ///< By them and by their peers, reached or not.
  std::vector<Rank> awaited;    ///< Peers whose dumps show that they have not reached it.
  std::vector<Rank> unknown;    ///< Peers with no dump.
  std::vector<Rank> pending;    ///< `waiting`, and a peer in the matching send or receive.
  std::vector<Rank> differing;  ///< Those to blame, if the issued ops do not match.

  /// Nothing in the dumps keeps it from finishing.
  [[nodiscard]] bool is_ready() const {
    return awaited.empty() && unknown.empty() && differing.empty();
  }
};

/// They point into the job.
std::vector<Wait> find_waits(const DumpedJob& job);

/// Whether all ranks of such an op must give inputs of one size.
bool has_equal_inputs(const Op& op);

}  // namespace meshwright::dumps
