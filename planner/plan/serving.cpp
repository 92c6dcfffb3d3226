#include "planner/plan/serving.h"

#include <fmt/format.h>

namespace meshwright {

bool is_served(const Plan& plan) {
  const Framework framework = plan.layout.framework;
  const bool is_for_diffusion = framework == Framework::vllm_omni || framework == Framework::xdit ||
                                framework == Framework::fastvideo;
  return framework == Framework::vllm ||
         (is_for_diffusion && plan.model && !plan.model->is_diffusion());
}

void refuse_serving(const Plan& plan) {
  if (!is_served(plan)) return;
  throw Failure(Diagnostic{
      "input.unsupported", "framework",
      fmt::format("{}, so a job under `{}` has no time or memory to predict", kServingNotModelled,
                  name_of(plan.layout.framework)),
      "`ranks`, `check` and `export` work on its layout; to cost training, name a framework that "
      "trains this model"});
}

}  // namespace meshwright
