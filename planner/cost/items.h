#pragma once

#include <string>
#include <vector>

#include "planner/cost/kernel_kind.h"
#include "planner/cost/op_costs.h"
#include "planner/ir/program.h"

namespace meshwright {

/// Stands for the op of what no op makes.
inline constexpr const char* kKeptBetweenSteps = "kept between steps";

/// What the ops of one kind cost a rank, in all its blocks of one kind.
struct CostItem {
  std::string blocks;  ///< `layers with experts`. A bucket counts for the block that reads it.
  std::string op;
  KernelKind kind = KernelKind::other;
  double seconds = 0;  ///< Of their kernels, in a step.
  Bytes held;          ///< Their results that are alive at the rank's peak.
};

/// The items add up to the `compute` and the `peak` that `cost` finds for the role's ranks.
std::vector<CostItem> cost_items(const Role& role, const Gpu& gpu);

}  // namespace meshwright
