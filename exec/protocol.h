#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/trace.h"
#include "planner/cluster/profile.h"

// What a supervisor and its rank processes say to each other, as lines of JSON on `kChannelFd`. A
// rank reads one `Assignment`, and answers with beats while it lives, a sample for each step, and
// at the end a result or a fault. It exits when the channel closes. A rank of the user's script
// (script/python) reads nothing, and sends its result so far with each step. Both sides are always
// of one build, so none of this is a stored format.
namespace meshwright {

inline constexpr int kChannelFd = 3;

/// The sizes at which collectives are timed: from `min_bytes` up in steps of four.
struct Sweep {
  int64_t min_bytes = 0;
  int64_t max_bytes = 0;
  int64_t iterations = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sweep, min_bytes, max_bytes, iterations)

/// One attention call's Q, K and V, as each rank has them before the exchange.
struct UlyssesShape {
  int64_t batch = 1;
  int64_t local_tokens = 256;
  int64_t heads = 32;
  int64_t head_dim = 128;
  DType dtype = DType::fp16;
  int64_t warm_up = 10;
  int64_t iterations = 200;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UlyssesShape, batch, local_tokens, heads, head_dim, dtype,
                                   warm_up, iterations)

/// The same on every rank.
struct Task {
  enum Kind : uint8_t { steps, collectives, calibration, ulysses };
  Kind kind = steps;
  std::string plan;  ///< As YAML, with a complete layout.
  int64_t timed_steps = 0;
  bool twin = false;
  bool verify = false;
  bool trace = false;
  bool solo = false;
  bool loads_eagerly = false;  ///< CUDA's kernels; docs/gpu.md says when that is needed.
  Sweep sweep;
  UlyssesShape shape;
  std::vector<std::string> script;  ///< The user's, which runs in place of the plan's program.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, kind, plan, timed_steps, twin, verify, trace, solo,
                                   loads_eagerly, sweep, shape, script)

struct Assignment {
  Task task;
  Rank rank = 0;
  std::string device;
  int64_t ranks_here = 1;  ///< That share this machine's cores.
  std::string host;        ///< Of the store. Empty for a rank that has no peers.
  uint16_t port = 0;
  std::string prefix;  ///< Of this task's keys in the store.
  double timeout = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assignment, task, rank, device, ranks_here, host, port, prefix,
                                   timeout)

/// One timed step on one rank, in seconds.
struct StepSample {
  double total = 0;
  double in_collectives = 0;  ///< Not computing, until one completes,
  double in_pipeline = 0;     ///< or until another stage sends.
  double loss = 0;            ///< On the last stage; negative if it is not finite.
  int64_t compiles = 0;       ///< Regions that it prepared.
  bool after_save = false;    ///< It counts from the end of a save, for which its peers waited.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StepSample, total, in_collectives, in_pipeline,
                                                loss, compiles, after_save)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CallSite, file, line, ranks)

/// Where a rank of the user's script is.
struct Position {
  CallSite site;
  std::map<std::string, int64_t> collectives;  ///< How many it has started, by group.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Position, site, collectives)

/// What a rank is doing. It is sent several times a second.
struct Beat {
  int64_t progress = 0;  ///< Grows for as long as the rank gets anywhere.
  std::string waits_in;  ///< Empty while it computes.
  Position position;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Beat, progress, waits_in, position)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TraceSpan, name, stream, detail, begin, end)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnostic, rule, key, message, help, severity, ranks, sites)

/// `Parity` without its tensors.
struct Verification {
  int64_t ranks = 0;
  int64_t tensors = 0;
  double max_abs_diff = 0;  ///< Negative if it is not finite, which JSON cannot say.
  std::vector<std::string> mismatched;
  std::vector<std::string> missing;
  Diagnostics diagnostics;
  double seconds = 0;
  bool replay_exact = true;
  double tolerance_used = 0;  ///< Negative as `max_abs_diff` is.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verification, ranks, tensors, max_abs_diff, mismatched, missing,
                                   diagnostics, seconds, replay_exact, tolerance_used)

struct RankResult {
  std::string device;
  std::string device_name;
  int64_t threads = 0;
  std::vector<std::string> warmed_groups;
  int64_t allocated_bytes = 0;  ///< At the peak of the timed steps.
  int64_t reserved_bytes = 0;
  Verification verification;  ///< On rank 0.
  std::vector<TraceSpan> trace;
  Profile profile;
  std::vector<double> ulysses_seconds;  ///< An iteration: strict, then `uaa`.
  int capability = 0;                   ///< As `Platform` gives it.
  std::vector<std::string> written;     ///< By a script, on one rank of each machine.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RankResult, device, device_name, threads,
                                                warmed_groups, allocated_bytes, reserved_bytes,
                                                verification, trace, profile, ulysses_seconds,
                                                capability, written)

/// How a rank stands, as its supervisor sees it.
struct RankStatus {
  enum State : uint8_t {
    running,
    finished,
    frozen,  ///< Alive, but its beats have stopped.
    silent,  ///< Its supervisor has gone too, so nothing is known.
    died,
    threw,
    out_of_memory,
    lost_peer,  ///< A communication failed, which is mostly the echo of another rank's fault.
    saving,     ///< A script was about to save, and is held there.
    left,       ///< A script came to its own end.
  };
  Rank rank = 0;
  State state = running;
  std::string error;
  std::string waits_in;
  bool interrupted = false;  ///< Its supervisor was asked to stop.
  bool stalled = false;      ///< Its supervisor saw no progress for the whole timeout.
  std::vector<StepSample> steps;
  RankResult result;  ///< Once it has finished.
  Position position;

  [[nodiscard]] bool is_done() const { return state == finished || state == left; }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankStatus, rank, state, error, waits_in, interrupted, stalled,
                                   steps, result, position)

/// How a task ended.
struct Outcome {
  std::vector<RankStatus> ranks;  ///< Empty in a launched process other than rank 0.
  Diagnostics faults;
};

/// Text that is not UTF-8, as an error message may be, is replaced rather than refused.
inline std::string to_line(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace meshwright
