#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "planner/base/expression.h"
#include "planner/mesh/mesh.h"

namespace meshwright {

/// An integer on each rank: an expression over the rank's place, or a list.
struct Formula {
  std::string text;  ///< Empty for a list.
  Expression expression;
  std::vector<size_t> variables;  ///< Those that the expression uses.
  std::vector<int64_t> by_rank;

  [[nodiscard]] bool is_list() const { return text.empty(); }
};

/// Throws an `ExpressionError`.
Formula parse_formula(std::string_view text);

/// Whether it can differ between ranks.
bool may_vary(const Formula& formula);

bool mentions(const Formula& formula, std::string_view name);

/// With that layout's numbers in place of `num_micro_batches` and `micro_batch_size`.
Formula with_batching_of(const Layout& layout, Formula formula);

/// Throws an `ExpressionError`, also for a list of another length than the world.
int64_t evaluate(const Formula& formula, const Mesh& mesh, int64_t gpus_per_node, Rank rank);

}  // namespace meshwright
