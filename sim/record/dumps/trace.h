#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "sim/record/dumps/tree.h"

// The recorder's format, as FlightRecorderDetail.hpp among PyTorch's headers writes it.
namespace meshwright::dumps {

enum class Direction : uint8_t { collective, send, receive };

/// What a rank called, and where.
struct Call {
  std::string_view name;   ///< `all_reduce`. Empty if the ring buffer has dropped the op.
  std::string_view dtype;  ///< Of the first input, if there is one.
  int64_t inputs = 0;      ///< Elements.
  int64_t outputs = 0;
  std::string_view file;  ///< Of the innermost frame of the user's code; empty if there is none.
  int line = 0;
};

struct Entry {
  Call call;
  std::string_view group;  ///< Its name, which its members share.
  std::string_view description;
  int64_t local_id = 0;  ///< `pg_id`: the group's number among those of this rank.
  int64_t record = 0;
  int64_t collective_number = 0;
  int64_t transfer_number = 0;  ///< Of all the sends, receives and batches of a rank in the group.
  Direction direction = Direction::collective;
  int64_t peer = 0;  ///< A place in the group.
  bool is_gloo = false;
  bool has_started = false;  ///< Known only with TORCH_NCCL_ENABLE_TIMING.
  bool has_finished = false;
};

/// One dump as it is written. Its texts are the tree's.
struct Trace {
  struct Config {
    std::string_view description;
    std::string_view members;  ///< `[0, 2]`
  };
  struct Status {
    int64_t enqueued = 0;
    int64_t finished = 0;
  };
  std::map<std::string_view, Config> configs;  ///< By name.
  std::map<int64_t, Status> statuses;          ///< By local id.
  std::vector<Entry> entries;                  ///< Oldest first.
};

Trace read_trace(const Tree& tree, int64_t most_reads);

}  // namespace meshwright::dumps
