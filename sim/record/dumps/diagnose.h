#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/record/dumps/waits.h"

namespace meshwright::dumps {

/// An error for each kind of root, and warnings of what the dumps cannot show.
Diagnostics diagnose(const DumpedJob& job, std::span<const Wait> waits);

/// "`all_reduce` #7 of tp (ranks 2, 3)"
std::string describe_wait(const DumpedJob& job, const Wait& wait);

std::vector<Rank> ranks_in(std::span<const RankOp> ops);

/// Of the ops that have frames, in order of appearance.
std::vector<CallSite> sites_of(std::span<const RankOp> ops);

std::vector<Rank> ranks_without_dump(const DumpedJob& job);

}  // namespace meshwright::dumps
