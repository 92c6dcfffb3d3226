#pragma once

#include <optional>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"

namespace meshwright::cli {

/// Of training on `workload.tokens`.
struct Bill {
  double days = 0;
  std::optional<double> cost;  ///< If the cluster has a price.
};

std::optional<Bill> bill_of(const Plan& plan, const Layout& layout, const Cost& cost);

double tokens_of_a_gpu(const Cost& cost, const Layout& layout);

}  // namespace meshwright::cli
