#pragma once

#include <span>
#include <string>
#include <vector>

#include "ui/report/breakdown.h"
#include "ui/report/script_report.h"

namespace meshwright::report {

/// Its children add up to it, and come largest first.
struct CostNode : Slice {
  std::vector<CostNode> children;
};

/// The step of the busiest stage, and what the fullest reserves.
struct CostTrees {
  CostNode time;
  CostNode memory;
};

/// By kind of layer, and then by op.
CostTrees cost_trees(const Job& job, const Cluster& cluster, const Explanation& explanation);
/// Time by op, and memory by line.
CostTrees cost_trees(const ScriptReport& script, const Timeline& timeline);

/// The names from a child of the root down to a node.
using CostPath = std::vector<std::string>;

/// Null if the tree has no such node.
const CostNode* node_at(const CostNode& root, std::span<const std::string> path);

}  // namespace meshwright::report
