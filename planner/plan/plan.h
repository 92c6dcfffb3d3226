#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/cluster/cluster.h"
#include "planner/job/expect.h"
#include "planner/job/layout.h"
#include "planner/job/runtime.h"
#include "planner/job/wiring.h"
#include "planner/job/workload.h"
#include "planner/mesh/mesh.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// A plan file, read. Only what a command needs must be present.
struct Plan {
  std::optional<Model> model;
  std::optional<Cluster> cluster;
  std::vector<Cluster> sizes;  ///< If `nodes` or `gpus` is a list. `cluster` is then the first.
  Workload workload;
  PartialLayout layout;
  Wiring wiring;
  Runtime runtime;
  Expect expect;

  std::string text;
  KeyLines lines;
  Diagnostics warnings;
  bool model_from_file = false;
  std::filesystem::path folder;  ///< That its paths are relative to.
};

/// Reads a plan from YAML or JSON text; paths in it are relative to `folder`. Throws a `Failure`
/// with every fault of the text.
Plan parse_plan(std::string text, const std::filesystem::path& folder = ".");

/// With every key of `layout` left open.
Plan without_layout(Plan plan);

/// The plan with just one of its `sizes`.
Plan at_size(Plan plan, size_t index);

/// The plan on a cluster of another size. A node that has few GPUs only because the cluster has no
/// more fills up first.
Plan on_gpus(Plan plan, int64_t gpus);

/// The plan must have a model.
inline Recipe recipe_of(const Plan& plan) {
  return {plan.model.value(), plan.workload, plan.wiring, plan.runtime};
}

}  // namespace meshwright
