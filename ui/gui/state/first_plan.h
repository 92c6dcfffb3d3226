#pragma once

#include <filesystem>
#include <string>

#include "planner/interop/import.h"
#include "planner/plan/plan.h"

// The explorer has nothing to show without a cluster and a workload. Where a file has none, these
// assume one, and say so in the plan's warnings.
namespace meshwright::gui {

/// For a model's folder or config.json.
Plan plan_for_model(const std::filesystem::path& path, const ImportOptions& options);

/// For a launch script or a config. A GPU that it assumes is added to `options`.
Plan plan_for_job(const std::string& text, const std::filesystem::path& file,
                  ImportOptions& options);

}  // namespace meshwright::gui
