#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/mesh/mesh.h"
#include "sim/record/fork_server.h"

namespace meshwright {

/// What a recorder told the hub with `link.tell`.
struct Observation {
  nlohmann::json head;
  std::string payload;
};

struct RecordOptions {
  std::string recorder;  ///< A module of python/meshwright_recorder, with `prepare` and `observe`.
  nlohmann::json settings = nlohmann::json::object();  ///< For those two.
  /// What `link.fetch` gives by number, too large for `settings`.
  std::vector<std::string> attachments;
  int64_t world_size = 1;
  int64_t ranks_per_node = 0;  ///< 0: all are on one node.
  /// The ranks that run; all if it is empty. The hub matches sends and receives between them. The
  /// recorder must itself answer any op that needs another rank.
  std::vector<Rank> ranks;
  const Mesh* mesh = nullptr;  ///< To name groups by their axes.
};

struct Recording {
  Diagnostics diagnostics;
  int64_t collectives = 0;   ///< That ended, each counted once; a send with its receive is one.
  std::vector<Rank> silent;  ///< The ranks that took part in none with another rank.
  std::vector<std::vector<Observation>> observations;  ///< By rank that ran, in order.
  std::string tracebacks;
};

/// Runs the script's ranks until all have ended, or none can go on. What the script writes is
/// discarded, and no process outlives the call.
Recording record(const Script& script, const RecordOptions& options);

/// The same, as one of several runs that share their imports. It prints no traceback.
Recording record(ForkServer& server, const Script& script, const RecordOptions& options);

Diagnostic too_large_to_run(std::string_view why);

}  // namespace meshwright
