#pragma once

#include <string_view>

#include "planner/plan/plan.h"

// A language model under a serving engine has a mesh, but no step that a plan can describe: its
// time and memory follow from requests and their cache, not from a backward pass.
namespace meshwright {

inline constexpr std::string_view kServingNotModelled = "serving a language model is not modelled";

/// Under `vllm`; or a language model under an engine for diffusion.
bool is_served(const Plan& plan);

/// Throws a `Failure` if the plan `is_served`.
void refuse_serving(const Plan& plan);

}  // namespace meshwright
