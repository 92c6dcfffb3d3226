#include "ui/gui/state/first_plan.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/interop/open_plan.h"

namespace meshwright::gui {
namespace {

Diagnostic assumption(std::string message) {
  return {.rule = "input.missing_key",
          .message = std::move(message),
          .help = "change that under Job",
          .severity = Severity::warning};
}

}  // namespace

Plan plan_for_model(const std::filesystem::path& path, const ImportOptions& options) {
  const std::string text = fmt::format(
      "model: {}\ncluster: {{gpu: h100, nodes: 1}}\n",
      nlohmann::json(std::filesystem::absolute(path).lexically_normal().string()).dump());
  const Model model = parse_plan(text).model.value();
  const char* workload =
      !model.is_diffusion() ? "{seq_len: 4096, global_batch: 64}"
      : model.backbone().latents().is_image
          ? "{kind: denoise, steps: 28, image: {height: 1024, width: 1024}, global_batch: 1}"
          : "{kind: denoise, steps: 50, video: {frames: 81, height: 480, width: 832}, "
            "global_batch: 1}";
  Plan plan = open_plan(fmt::format("{}workload: {}\n", text, workload), "", options);
  plan.warnings.push_back(assumption("a model's files tell no job, so one on 8 H100 is assumed"));
  return plan;
}

Plan plan_for_job(const std::string& text, const std::filesystem::path& file,
                  ImportOptions& options) {
  if (Plan plan = open_plan(text, file, options); plan.cluster) return plan;
  options.set.emplace_back("cluster.gpu=h100");
  Plan plan = open_plan(text, file, options);
  plan.warnings.push_back(assumption("this file does not tell the GPU, so H100 is assumed"));
  return plan;
}

}  // namespace meshwright::gui
