#pragma once

#include <cstdint>
#include <vector>

#include "planner/cost/summary.h"
#include "planner/program/schedule.h"

// How long each routine of a stage takes, played on the stage's streams.
namespace meshwright {

struct RoutineTime {
  double seconds = 0;
  double sends_at = 0;    ///< When its result reaches the next stage.
  double left = 0;        ///< The seconds of the exchanges that it leaves in flight,
  double left_until = 0;  ///< when they would end if no other routine had left any,
  Group left_on = Group::fsdp;
  double compute = 0;
  double launching = 0;  ///< Besides that, waiting for the host.
  EnumTable<Group, double> exposed;
};

using RoutineTimes = EnumTable<Phase, RoutineTime>;

struct StageTime {
  struct ChunkTime {
    int32_t routines = 0;  ///< Chunks with the same code share theirs.
    /// The time in the step from which its first pass would not wait for `begin`'s gathers.
    double not_before = 0;
    Group held_by = Group::fsdp;
  };
  std::vector<RoutineTimes> routines;
  std::vector<ChunkTime> chunks;

  [[nodiscard]] const RoutineTimes& of(int32_t chunk) const {
    return routines[chunks[chunk].routines];
  }
};

/// The seconds that each exchange of each block of a palette takes.
using Durations = std::vector<std::vector<double>>;

std::vector<double> durations_of(const BlockSummary& block, const Mesh& mesh, Network& network);

/// Whether the transfers of a phase find their receives posted, so that a send only delays the
/// arrival. Without interleaving there is no other pass to run in the meantime.
inline bool receives_early(const Runtime& runtime, const Stage& stage, Phase phase) {
  return runtime.overlap_pp && stage.chunks.size() > 1 && phase != Phase::finish;
}

/// Whether the host is so far ahead when a call begins that only its total for the call matters.
/// A stage that posts each receive as it needs it waits for that on the host, and loses its lead.
inline bool host_leads(const Runtime& runtime, const Layout& layout, const Stage& stage,
                       Phase phase) {
  return layout.pp() == 1 || receives_early(runtime, stage, phase);
}

/// Whether a step under this schedule can call the phase.
inline bool is_called(Phase phase, Schedule schedule) {
  return schedule != Schedule::zero_bubble ||
         (phase != Phase::backward && phase != Phase::last_backward);
}

/// `slowdown` is that of `Streams`.
StageTime play(const Outline& outline, const BlockSummaries& blocks, const Durations& durations,
               const Layout& layout, const Runtime& runtime, double slowdown);

/// A body of the model by itself, with the host far ahead. It is never faster within a routine.
double least_seconds(const BodySummary& body, const std::vector<double>& durations,
                     double slowdown);

}  // namespace meshwright
