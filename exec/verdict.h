#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "exec/protocol.h"

// A fault on one rank soon shows on all the others, as a lost connection or an endless wait. These
// functions tell the cause from its echoes.
namespace meshwright {

inline constexpr std::string_view kOutOfMemoryRule = "memory.out_of_memory";

/// In the message about ranks whose supervisors have gone too.
inline constexpr std::string_view kStoppedAnswering = "stopped answering";

/// Why a task failed, or nothing if every rank is done, or one is held at a save. `ranks` are
/// sorted.
Diagnostics find_fault(std::span<const RankStatus> ranks, double timeout);

/// That the supervisors of `ranks` were asked to stop.
Diagnostic interruption(const std::vector<Rank>& ranks);

/// All that the processes of a job must agree on, by dotted key.
using Settings = std::map<std::string, std::string>;

/// The only key of a process that cannot start. Its value says why.
inline constexpr const char* kRefusalKey = "refusal";

/// Holds each rank's settings against rank 0's. A rank that never arrived has none. A refusal that
/// all share is no disagreement.
Diagnostics find_disagreement(std::span<const std::optional<Settings>> ranks, double timeout);

}  // namespace meshwright
