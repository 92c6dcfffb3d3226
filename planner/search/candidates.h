#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "planner/mesh/mesh.h"
#include "planner/plan/plan.h"
#include "planner/search/choices.h"
#include "planner/search/recompute_choices.h"

// A candidate is a layout that uses the whole cluster, keeps what the plan fixes, can be lowered
// and breaks no rule of its framework. There are millions, so they are kept as products: on one
// mesh, any batching goes with any choice of recomputation and any mapping. A rule that names
// keys of two of these is left for `RulePart::whole`, and what it refuses still counts as a
// candidate.
namespace meshwright {

/// Layouts that differ only in their schedules and stages.
using Batching = std::vector<Layout>;

/// Where the weights live, how a pipeline's other parts run, and in which orders the ranks can
/// stand.
struct RankMapping {
  Layout layout;
  std::vector<AxisOrder> orders;
  std::vector<size_t> arrangements;  ///< Of each order.
};

/// The groups over which a layer communicates, with one mapping and order that give them. Layers
/// take the same time under all that do.
struct Arrangement {
  std::array<Grouping, 5> layer_groups;
  size_t mapping;
  AxisOrder order;
};

struct MeshCandidates {
  std::vector<Batching> batchings;
  std::vector<RankMapping> mappings;
  std::vector<Arrangement> arrangements;

  /// Of all mappings together.
  [[nodiscard]] int64_t orders() const;
};

struct Candidates {
  std::vector<MeshCandidates> meshes;
  std::vector<RecomputeChoice> recomputes;
  Diagnostics nearest_miss;  ///< The faults of the layout that has the fewest.

  [[nodiscard]] int64_t count() const;
};

/// Whether the layout has the groups that `expect` names, and keeps those within a node.
bool meets_expectations(const Plan& plan, const Layout& layout);

Candidates enumerate_candidates(const Plan& plan, Breadth breadth);

/// Only on those of its `mesh_choices`.
Candidates enumerate_candidates(const Plan& plan, Breadth breadth, const Trials& meshes);

/// Of one of `mesh_choices`, only what may be smallest: one batching, and of each kind of sharding
/// the mapping with the most shards. That has one order, unless others change what a host holds.
/// There is no mapping if the mesh has no layout.
MeshCandidates smallest_candidates(const Plan& plan, const SearchRules& rules,
                                   const PartialLayout& mesh);

/// Gives a layout of a batching the keys of a mapping on the same mesh, and its first order.
void set_mapping(Layout& layout, const RankMapping& mapping);

}  // namespace meshwright
