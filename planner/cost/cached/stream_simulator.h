#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/cost/cached/invocation_lists.h"
#include "planner/cost/cached/timed_block.h"
#include "planner/lower/schedule.h"

// How long each routine of a stage takes, simulated on the stage's streams.
namespace meshwright {

struct RoutineTime {
  double seconds = 0;
  double sends_at = 0;    ///< When its result reaches the next stage.
  double left = 0;        ///< The seconds of the collectives that it leaves in flight,
  double left_until = 0;  ///< when they would end if no other routine had left any,
  Group left_on = Group::fsdp;
};

using RoutineTimes = EnumTable<Phase, RoutineTime>;

/// A moment of the step that a collective of `group` sets.
struct Deadline {
  double at = 0;
  Group group = Group::fsdp;
};

struct ParameterWorkTime {
  RoutineTime begin, finish;
  std::vector<Deadline> arrivals;  ///< By bucket: of the weights that `begin` sends for.
};

struct StageTime {
  struct ChunkTime {
    int32_t routines = 0;  ///< Chunks with the same code share theirs.
    Deadline not_before;   ///< From then on its first pass would not wait for `begin`'s gathers.
  };
  std::vector<RoutineTimes> routines;
  std::vector<ChunkTime> chunks;

  [[nodiscard]] const RoutineTimes& of(int32_t chunk) const {
    return routines[chunks[chunk].routines];
  }
};

/// The parts of a routine's time.
struct TimeBreakdown {
  double compute = 0;
  double launching = 0;  ///< Besides that, waiting for the host.
  EnumTable<Group, double> exposed;
  KernelSeconds kernels;
};

/// Whether a step under this schedule can call the phase.
inline bool is_called(Phase phase, Schedule schedule) {
  return (schedule != Schedule::zero_bubble && schedule != Schedule::zero_bubble_v) ||
         (phase != Phase::backward && phase != Phase::last_backward);
}

/// The blocks of a block table, by slot.
using TimedBlocks = std::span<const TimedBlock* const>;

/// It keeps nothing between calls but its buffers.
class StreamSimulator {
 public:
  /// `slowdown` is that of `Streams`.
  StreamSimulator(const Runtime& runtime, double slowdown)
      : runtime_(runtime), slowdown_(slowdown) {}

  /// For all that follows. `buckets` is the most that a stage has.
  void prepare(const Layout& layout, TimedBlocks blocks, size_t buckets);

  ParameterWorkTime simulate(const ParameterWorkInvocations& invocations);
  void simulate(const StageInvocations& stage, const ParameterWorkTime& parameter_work,
                StageTime& time);

  TimeBreakdown breakdown(InvocationList invocations, Phase phase);

 private:
  /// A collective that one body starts and another awaits.
  struct Opening {
    Transit transit;
    double duration = 0;
    int64_t serial = 0;  ///< Of the routine that started it, until it is awaited there.
    Group group = Group::fsdp;
  };
  /// A routine reaches its wait for something that an earlier one started.
  struct Collection {
    int32_t bucket;
    double reached;
  };

  template <bool kItemizes>
  RoutineTime simulate(InvocationList invocations, Phase phase, TimeBreakdown* breakdown);
  void record_in_flight(RoutineTime& time) const;

  Runtime runtime_;
  double slowdown_;
  const Layout* layout_ = nullptr;
  TimedBlocks blocks_;
  int32_t handles_ = 0;  ///< For each bucket.
  int64_t serial_ = 0;
  std::vector<Transit> transits_;
  std::vector<Opening> openings_;
  std::vector<int32_t> opened_;
  std::vector<Collection> collected_;
};

}  // namespace meshwright
