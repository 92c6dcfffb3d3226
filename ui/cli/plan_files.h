#pragma once

#include <string>
#include <vector>

namespace meshwright::cli {

struct PlanFiles {
  std::vector<std::string> files;
  std::string skipped;  ///< Lines that say what was left out.
};

/// `paths`, with each folder replaced by the plans, launch scripts and configs below it, in order
/// of name. A folder without any stays, and so fails as a file that cannot be read.
PlanFiles plan_files(const std::vector<std::string>& paths);

}  // namespace meshwright::cli
