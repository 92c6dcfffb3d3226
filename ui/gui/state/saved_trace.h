#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "ui/report/lanes.h"

namespace meshwright::gui {

/// What `run --trace` wrote: for each rank, a lane for each stream.
struct SavedTrace {
  std::map<Rank, std::vector<report::Lane>> ranks;
  double seconds = 0;
};

/// Throws a `Failure` if the file is no such trace.
SavedTrace read_saved_trace(const std::filesystem::path& path);

}  // namespace meshwright::gui
