#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>
#include <yaml-cpp/node/node.h>

#include "planner/plan/plan.h"

namespace meshwright {

/// Every key of `layout`, as a plan file takes it. What `written` fixed keeps its spelling.
nlohmann::ordered_json layout_keys(const Layout& layout, const PartialLayout& written = {});

/// The same for `runtime`. What is left to the GPU or the workload is null.
nlohmann::ordered_json runtime_keys(const Runtime& runtime);

/// `paths` is a path, a mapping with one under `file`, or a list of those. Each that is relative to
/// the folder `from` is made relative to `to`.
YAML::Node with_paths_moved(const YAML::Node& paths, const std::filesystem::path& from,
                            const std::filesystem::path& to);

/// The plan's text with `layout` filled in. A model that came from a config.json is written out
/// as sizes, so that the result stands alone wherever it is copied. The paths of other files are
/// given from `folder`, where the text is going.
std::string complete_plan_text(const Plan& plan, const Layout& layout,
                               const std::filesystem::path& folder = ".");

}  // namespace meshwright
