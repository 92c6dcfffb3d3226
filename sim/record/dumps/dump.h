#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "planner/base/diagnostic.h"
#include "sim/record/dumps/trace.h"

namespace meshwright::dumps {

struct Op {
  Call call;
  /// A collective's sequence number. Sends and receives count from 1 within their queue.
  int64_t number = 0;
  /// In the rank's order of calls. A batch has one; ops that the buffer has dropped have -1.
  int64_t position = 0;
  bool has_started = false;
  bool is_batched = false;
};

/// Ops that match in order: a group's collectives, or its sends to or receives from one peer.
struct Channel {
  size_t group = 0;
  Direction direction = Direction::collective;
  int64_t peer = 0;  ///< A place in the group.
  auto operator<=>(const Channel&) const = default;
};

/// Only the few ops on either side of where the rank stands are kept.
struct Queue {
  int64_t issued = 0;    ///< The number of the last op.
  int64_t finished = 0;  ///< Of the last that has finished.
  std::vector<Op> recent;
  std::vector<Op> pending;
};

/// What one rank had done, and had still to do.
struct Dump {
  std::map<Channel, Queue> queues;
  std::map<size_t, int64_t> local_ids;  ///< Of the groups that it has used.
  std::vector<size_t> groups;           ///< All that it names.
  bool is_whole = false;                ///< It has every op since the job began.
};

struct ProcessGroup {
  std::string_view name;
  std::string_view description;
  std::vector<Rank> members;
  bool is_listed = false;  ///< If not, `members` are only those that are seen to use it.
  bool is_gloo = false;
  bool has_transfers = false;
  std::string axis;  ///< Of the plan, if there is one.

  [[nodiscard]] bool is_default() const { return description == "default_pg"; }
};

/// What the dumps of a job share. It owns the texts of their groups and ops.
class Catalog {
 public:
  Catalog() = default;
  Catalog(Catalog&&) = default;
  Catalog& operator=(Catalog&&) = default;

  std::vector<ProcessGroup> groups;
  int64_t longest_list = 0;  ///< Of members, in a group with no name too.

  std::string_view keep(std::string_view text);
  /// The index of a group. Groups that were split from one may share a name, so members count too.
  size_t group(std::string_view name, const Trace::Config& config);
  void count_ops(int64_t count);

 private:
  std::set<std::string, std::less<>> texts_;
  std::map<std::pair<std::string_view, std::string_view>, size_t> indices_;
  int64_t text_bytes_ = 0;
  int64_t members_ = 0;
  int64_t ops_ = 0;
};

/// Of a pickle or of JSON. Nothing if the file is empty or cut short; a `Failure` for other faults.
std::optional<Dump> read_dump(std::string_view bytes, Catalog& catalog);

}  // namespace meshwright::dumps
