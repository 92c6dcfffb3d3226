#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/base/trace.h"
#include "planner/cost/footprint.h"
#include "planner/cost/kernel_kind.h"
#include "planner/cost/streams.h"
#include "planner/ir/program.h"

namespace meshwright {

struct CallSpan {
  Call call;
  double begin = 0;
  double end = 0;
};

struct OpSpan : TraceSpan {
  KernelKind kind = KernelKind::other;
  bool is_stall = false;  ///< No op runs: the device waits for the host.
};

/// What is allocated from a moment on, without `workload.extra_memory`.
struct MemoryPoint {
  double seconds = 0;
  Bytes by_use;
};

/// What each rank of a class does. In a lowered program, that is a pipeline stage.
struct StageTimeline {
  Rank first_rank = 0;
  std::vector<CallSpan> calls;    ///< In order. The gaps are the pipeline's bubble.
  std::vector<OpSpan> ops;        ///< On the streams that `kNames<Stream>` lists.
  std::vector<TraceSpan> blocks;  ///< From a layer's first kernel in a pass to its last.
  std::vector<MemoryPoint> memory;
  std::vector<Transit> flat_ops;  ///< When each op runs, if the role is one flat body.
};

/// A predicted step, simulated op by op and in full.
struct Timeline {
  double seconds = 0;
  std::vector<StageTimeline> stages;
  /// A long step has `ops` for just so many micro-batches: the last and those from the first on.
  /// The calls of the others have their peak and their end in `memory`.
  int64_t detailed_micro_batches = 0;
};

inline constexpr int64_t kMostTimelineOps = 200'000;

/// Draws what `cost` runs. `index` is that of a class of ranks.
class TimelineWriter {
 public:
  TimelineWriter(const Program& program, int64_t most_ops, double pace);

  void begin_rank(int32_t index, Rank rank, const Bytes& resident);
  void begin_call(int32_t index, const Call& call, double at);
  void allocate(int32_t index, double at, const Footprint& footprint);
  /// The device waits for the host.
  void stall(int32_t index, double seconds, double until);
  void run(int32_t index, const Instruction& instruction, const Transit& span);
  void end_call(int32_t index, double stalled, double at);
  Timeline take(double seconds);

 private:
  struct OpenCall {
    CallSpan span{};
    bool detailed = false;
    Bytes allocated;
    MemoryPoint peak;
    const Unit* unit = nullptr;  ///< That of the last of `blocks`.
  };

  void extend_block(int32_t index, const Unit& unit, const Transit& span);

  const Program& program_;
  double pace_;
  int64_t micro_batches_ = 1;
  std::vector<OpenCall> open_;
  Timeline timeline_;
};

/// With each stage as its first rank, so that it lines up with the trace of a run.
std::string chrome_trace(const Timeline& timeline);

}  // namespace meshwright
