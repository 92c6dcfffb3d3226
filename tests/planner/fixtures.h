#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

using Strings = std::vector<std::string>;

Job job_from(std::string plan);
Cluster cluster_from(std::string_view keys);

/// Four layers of width 16 on 8 samples of 8 tokens, in fp32. The arguments are the keys of those
/// sections, without braces.
std::string tiny_plan(std::string_view layout, std::string_view model = "",
                      std::string_view workload = "");
Job tiny_job(std::string_view layout, std::string_view model = "", std::string_view workload = "");

/// Llama 3 8B on 64 samples of 4,096 tokens.
Job llama_8b_job(std::string_view layout);

Strings rules_of(const Diagnostics& diagnostics);

/// What `action` throws as a `Failure`; nothing if it returns.
Diagnostics failure_of(const std::function<void()>& action);

}  // namespace meshwright
