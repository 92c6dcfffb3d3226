#include "planner/job/describe_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/job/framework.h"

namespace meshwright {

std::string describe_mesh(const Layout& layout) {
  std::vector<std::string> factors;
  for (const Axis axis : layout.order) {
    const int64_t degree = layout.degrees[axis];
    if (degree == 1) continue;
    const bool is_all_of_dp = axis == Axis::dp_shard && degree == layout.dp();
    factors.push_back(fmt::format("{} {}", is_all_of_dp ? "dp" : name_of(axis), degree));
  }
  std::string text = factors.empty() ? "one rank" : fmt::to_string(fmt::join(factors, " × "));
  if (layout.device_order) text += " in listed groups";
  if (layout.ep > 1) text += fmt::format(", ep {}", layout.ep);
  // Under Megatron `etp` follows `tp`, also in a dense model.
  if (layout.etp != (conventions_of(layout.framework).etp_is_tp ? layout.tp() : 1)) {
    text += fmt::format(", etp {}", layout.etp);
  }
  if (layout.hsdp)
    text += fmt::format(", hsdp {} × {}", layout.hsdp->replicate, layout.hsdp->shard);
  return text;
}

std::vector<std::string> describe_options(const Layout& layout) {
  std::vector<std::string> options;
  if (layout.pp() > 1) {
    options.push_back(layout.schedule == Schedule::listed ? "listed actions"
                                                          : std::string(name_of(layout.schedule)));
  }
  if (layout.virtual_stages > 1 && !is_v_shaped(layout.schedule))
    options.back() += fmt::format(" in {} chunks a stage", layout.virtual_stages);
  if (layout.recompute != Recompute::none) {
    options.push_back(
        layout.recompute == Recompute::modules
            ? fmt::format("{} recompute", fmt::join(module_names(layout.recompute_modules), " + "))
            : fmt::format("{} recompute", name_of(layout.recompute)));
    if (!layout.recompute_layers.is_all()) {
      options.back() +=
          fmt::format(" in {} of layers", format_layer_share(layout.recompute_layers));
    }
  }
  if (layout.tp() > 1 && !layout.tp_sequence_parallel) {
    options.emplace_back("no tp sequence parallelism");
  }
  if (layout.sp() > 1 && layout.sp_mode != SpMode::strict) {
    options.emplace_back(name_of(layout.sp_mode));
  }
  if (layout.offload != Offload::none) {
    options.push_back(fmt::format("{} offload", name_of(layout.offload)));
  }
  if (layout.offload_optimizer) options.emplace_back("optimizer on the host");
  if (const LayerShare share = layout.offload_activations.layers; layout.offload_activations) {
    options.push_back(share.is_all() ? "activations on the host"
                                     : fmt::format("activations of {} of layers on the host",
                                                   format_layer_share(share)));
  }
  if (layout.offload_idle) options.emplace_back("idle parts on the host");
  if (layout.shard_encoders) options.emplace_back("sharded encoders");
  if (layout.vae_tiling || layout.vae_parallel > 1) {
    options.push_back(fmt::format(
        "VAE{}{}", layout.vae_tiling ? " in tiles" : "",
        layout.vae_parallel > 1 ? fmt::format(" on {} ranks", layout.vae_parallel) : ""));
  }
  return options;
}

std::string describe_layout(const Layout& layout) {
  std::string text =
      fmt::format("{}, zero {}, {} of {}", describe_mesh(layout), layout.zero,
                  format_count(layout.num_micro_batches, "micro-batch", "micro-batches"),
                  layout.micro_batch_size);
  for (const std::string& option : describe_options(layout)) text += ", " + option;
  return text;
}

}  // namespace meshwright
