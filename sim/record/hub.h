#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "planner/mesh/mesh.h"
#include "sim/record/hosted_group.h"
#include "sim/record/key_store.h"
#include "sim/record/recording.h"

namespace meshwright {

/// A process group as one rank made it.
struct MadeGroup {
  std::vector<Rank> members;
  CallSite site;
};

struct QueuedOp {
  PostedOp op;
  HostedGroup* communicator = nullptr;
  std::string group;
  int64_t sequence = 0;  ///< Among the rank's collectives in that group.
};

struct HostedRank {
  enum State : uint8_t { running, waiting, paused, ended, failed, died };
  State state = running;
  Frame request;  ///< While it is waiting, what for. Once it has failed, how.
  CallSite site;  ///< The last that is known.
  bool has_communicated = false;
  std::map<std::string, MadeGroup> groups;
  std::map<std::string, int64_t> sequences;  ///< By group.
  std::map<int64_t, QueuedOp> ops;           ///< That it has not yet waited for, by number.
  std::vector<Observation> observations;
};

/// What the ranks of one run share. It does no I/O: requests go in, and answers come out.
struct Hub {
  struct Answer {
    Rank rank;
    nlohmann::json head;
    std::string_view payload;
    std::shared_ptr<const std::string> storage;
  };
  using Collective = std::pair<std::string, int64_t>;  ///< Its group and its sequence number.

  const RecordOptions& options;
  std::map<Rank, HostedRank> ranks;
  /// By name and members: ranks that disagree on a group do not meet in it.
  std::map<std::pair<std::string, std::vector<Rank>>, HostedGroup> communicators;
  KeyStore store;
  /// Collectives of two groups that some rank had in flight together, and where it began the
  /// second.
  std::map<std::pair<Collective, Collective>, CallSite> overlaps;
  std::vector<Answer> answers;  ///< For the caller to send, and clear.
  Diagnostics diagnostics;      ///< Of faults that stop no rank.
  int64_t collectives = 0;
  int64_t polls = 0;     ///< Requests that a rank may repeat for ever,
  int64_t advances = 0;  ///< and all the others.
};

void handle(Hub& hub, Rank rank, Frame request);

/// Whether any rank is running. Paused ranks are sent on, if only waiting ones are left.
bool keep_going(Hub& hub);

}  // namespace meshwright
