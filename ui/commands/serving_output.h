#pragma once

#include <string>

#include "planner/search/search.h"
#include "ui/commands/output.h"

// What `explain` and `plan` report of a job that generates. Each gives nothing for another job.
namespace meshwright::cli {

/// The keys that such a cost has besides the usual ones.
Json serving_json(const Cost& cost);

/// The lines that go before the table of a step.
std::string serving_text(const Cost& cost, const Job& job);

/// All that follows the description of the job.
std::string serving_ranking_text(const Ranking& ranking);

}  // namespace meshwright::cli
