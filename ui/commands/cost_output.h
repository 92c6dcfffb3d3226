#pragma once

#include <string>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "ui/commands/commands.h"
#include "ui/report/bill.h"

// The figures of one layout that both `plan` and `explain` report.
namespace meshwright::cli {

Json cost_json(const Plan& plan, const Layout& layout, const Cost& cost);

/// `Four real steps in five should take from 1.2 s to 1.5 s.`, with why that is wide.
std::string range_text(const Plan& plan, const Layout& layout, const Cost& cost);

/// The rates of a GPU, and the bill.
std::string rates_text(const Plan& plan, const Layout& layout, const Cost& cost);

}  // namespace meshwright::cli
