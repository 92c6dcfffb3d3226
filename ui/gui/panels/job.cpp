#include <fmt/format.h>

#include "planner/base/presets.h"
#include "planner/mesh/wiring_values.h"
#include "ui/gui/form.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

std::vector<std::string_view> names_of(std::span<const Preset> presets) {
  std::vector<std::string_view> names;
  for (const Preset& preset : presets) names.push_back(preset.name);
  return names;
}

void draw_model(Ui& ui, const Plan& plan) {
  text_row(ui, "model", "", names_of(model_presets()));
  if (ImGui::SmallButton("From a config.json…")) {
    const fs::path folder = fs::absolute(ui.session.folder() / ".").lexically_normal();
    ui.file_request = {"Open a model's config.json", "Open", false, folder.string(),
                       [&ui, folder](const fs::path& file) {
                         ui.edit({{"model", fs::proximate(fs::absolute(file), folder).string()}});
                       }};
  }
  if (plan.model) {
    const std::string sizes = fmt::format("{} layers of {}", plan.model->backbone().layers,
                                          plan.model->backbone().hidden);
    flow(width_of(sizes));
    text(sizes, ui.theme().faint);
  }
  choice_row(ui, "framework", "torch", kNames<Framework>);
}

void draw_cluster(Ui& ui, const Cluster& cluster) {
  text_row(ui, "cluster.gpu", "", names_of(gpu_presets()));
  const bool counts_gpus = is_written(ui, "cluster.gpus");
  if (!counts_gpus || is_written(ui, "cluster.nodes")) text_row(ui, "cluster.nodes", "1");
  if (counts_gpus) text_row(ui, "cluster.gpus", "");
  text_row(ui, "cluster.gpus_per_node", fmt::to_string(cluster.gpus_per_node));
  text_row(ui, "cluster.price", "of a GPU-hour");
  text_row(ui, "cluster.host_memory", format_quantity(cluster.node_memory(), Dimension::bytes));
  if (cluster.nodes() == 1 && !is_written(ui, "cluster.network")) return;
  text_row(ui, "cluster.network", format_quantity(cluster.node_bandwidth(), Dimension::bandwidth));
  text_row(ui, "cluster.nvlink_domain", fmt::to_string(cluster.nvlink_domain));
  text_row(ui, "cluster.nodes_per_switch", "all");
  text_row(ui, "cluster.oversubscription", "1");
}

void draw_workload(Ui& ui, const Plan& plan) {
  const Workload& workload = plan.workload;
  const bool is_diffusion = plan.model && plan.model->is_diffusion();
  // A key that does not apply is shown while it is written, so that it can be cleared.
  const auto row = [&](bool applies, const std::string& key, const std::string& usual) {
    if (applies || is_written(ui, key)) text_row(ui, key, usual);
  };
  choice_row(ui, "workload.kind", "train", kNames<StepKind>);
  text_row(ui, "workload.global_batch", "");
  row(!is_diffusion, "workload.seq_len",
      workload.seq_len > 0 ? fmt::to_string(workload.seq_len) : "");
  row(workload.generates(), "workload.output_len", "");
  const bool is_image = is_diffusion && plan.model->backbone().latents().is_image;
  if ((is_diffusion && !is_image) || is_written(ui, "workload.video")) {
    parts_rows(ui, "workload.video", names("frames", "height", "width"));
  }
  if (is_image || is_written(ui, "workload.image"))
    parts_rows(ui, "workload.image", names("height", "width"));
  row(workload.images > 0, "workload.images", "1");
  row(false, "workload.audio_seconds", "0");
  row(!is_diffusion && workload.trains(), "workload.frozen", "");
  row(false, "workload.latent", "");
  row(is_diffusion, "workload.text_len", fmt::to_string(workload.text_len));
  row(workload.audio_len > 0, "workload.audio_len", fmt::to_string(workload.audio_len));
  const bool denoises = workload.kind == StepKind::denoise;
  row(denoises, "workload.steps", "");
  if (denoises || workload.guidance) switch_row(ui, "workload.guidance", false);
  choice_row(ui, "workload.dtype", "bf16", names("bf16", "fp16", "fp32"));
  row(workload.trains(), "workload.lora", "off");
  row(workload.trains(), "workload.clip_norm", "off");
  row(workload.trains(), "workload.tokens", "");
  row(false, "workload.samples", "");
  text_row(ui, "workload.extra_memory", "0");
  if ((!is_diffusion && workload.trains()) || workload.masked_labels)
    switch_row(ui, "workload.masked_labels", false);
}

void draw_runtime(Ui& ui, const Plan& plan) {
  text_row(ui, "runtime.attention", "the best", kNames<AttentionKernel>);
  text_row(ui, "runtime.matmul_dtype", "as dtype", kNames<MatmulType>);
  if (!plan.workload.trains() || plan.workload.lora)
    text_row(ui, "runtime.weight_dtype", "as stored", kNames<Format>);
  if (plan.workload.generates()) text_row(ui, "runtime.kv_dtype", "as dtype", kNames<Format>);
  if (plan.model && plan.model->backbone().experts.count > 0) {
    choice_row(ui, "runtime.ep_dispatch", name_of(plan.runtime.ep_dispatch),
               kNames<ExpertDispatch>);
  }
  if (!ImGui::TreeNodeEx("What the framework does", ImGuiTreeNodeFlags_NoTreePushOnOpen)) return;
  for (const auto& [name, member] : kRuntimeSwitches) {
    switch_row(ui, fmt::format("runtime.{}", name), plan.runtime.*member);
  }
}

}  // namespace

void draw_job(Ui& ui) {
  const Evaluation& shown = ui.session.shown();
  const Plan& plan = shown.last_sound_plan();
  draw_model(ui, plan);
  heading(ui, "Cluster");
  draw_cluster(ui, plan.cluster.value_or(Cluster{}));
  heading(ui, "Workload");
  draw_workload(ui, plan);
  heading(ui, "Runtime");
  draw_runtime(ui, plan);
}

}  // namespace meshwright::gui
