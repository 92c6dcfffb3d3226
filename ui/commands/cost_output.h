#pragma once

#include <optional>
#include <string>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "ui/commands/commands.h"

// The figures of one layout that both `plan` and `explain` report.
namespace meshwright::cli {

/// Of training on `workload.tokens`.
struct Bill {
  double days = 0;
  std::optional<double> cost;  ///< If the cluster has a price.
};

std::optional<Bill> bill_of(const Plan& plan, const Layout& layout, const Cost& cost);

double tokens_of_a_gpu(const Cost& cost, const Layout& layout);

Json cost_json(const Plan& plan, const Layout& layout, const Cost& cost);

/// `Four real steps in five should take from 1.2 s to 1.5 s.`, with why that is wide.
std::string range_text(const Plan& plan, const Layout& layout, const Cost& cost);

/// The rates of a GPU, and the bill.
std::string rates_text(const Plan& plan, const Layout& layout, const Cost& cost);

}  // namespace meshwright::cli
