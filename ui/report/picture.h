#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "ui/report/cost_tree.h"

namespace meshwright::report {

/// As much as can be shown of a plan. One that cannot be costed still has a mesh.
struct Picture {
  Plan plan;
  Layout layout;
  Mesh mesh;
  Cluster cluster;  ///< The plan's, with more GPUs if the layout has more ranks.
  std::optional<Topology> topology;
  std::optional<Explanation> explanation;
  Diagnostics reasons;  ///< Why there is no explanation, or else its warnings.
  CostTrees trees;      ///< Of the explanation.
  // Of a recorded script, which takes the place of the plan's model.
  std::string script;
  std::shared_ptr<const Timeline> recorded;
};

/// The plan's layout, without whatever keeps it from resolving.
Layout sketch_of(const Plan& plan);

Picture picture_of(const Plan& plan);
Picture picture_of(const Plan& plan, const Layout& layout, const ScriptReport& script,
                   Timeline timeline);

/// Of one that has an explanation. Throws a `Failure` if the step is too long to draw.
Timeline timeline_of(const Picture& picture);

/// `llama3-70b on 512 × h100`
std::string job_name(const Picture& picture);

/// Of one that has an explanation: how far a real step may be from the predicted one, and why.
std::string time_range_note(const Picture& picture);

/// The groups of two or more ranks that a plan can name, each partition once.
std::vector<Group> distinct_groups(const Picture& picture);

/// A message between neighbours in a group.
struct Link {
  Rank from = 0;
  Rank to = 0;
  Medium medium = Medium::nvlink;  ///< The slowest on its way.
};

/// From each member of the group of `rank` to the next.
std::vector<Link> links_of(const Picture& picture, Group group, Rank rank);

/// The slowest medium within any group of that kind.
Medium farthest_medium(const Picture& picture, Group group);

/// Where a rank is and what it holds, as names and values.
std::vector<std::pair<std::string, std::string>> facts_of(const Picture& picture, Rank rank);

}  // namespace meshwright::report
