#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/job/actions.h"
#include "planner/mesh/device_order.h"
#include "planner/plan/write_plan.h"

namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> order_of(const Layout& layout, const PartialLayout& written) {
  if (written.order) return written.order_as_written;
  std::vector<std::string> order;
  for (const Axis axis : layout.order) {
    if (layout.degrees[axis] > 1) order.emplace_back(name_of(axis));
  }
  return order;
}

Json schedule_of(const Layout& layout, const PartialLayout& written) {
  if (layout.schedule != Schedule::listed) return name_of(layout.schedule);
  return written.actions.empty() ? spell_actions(layout) : written.actions;
}

Json recompute_value(const Layout& layout) {
  if (layout.recompute != Recompute::modules) return name_of(layout.recompute);
  return module_names(layout.recompute_modules);
}

/// A number where two decimals say it exactly.
Json share_value(LayerShare share) {
  if (share.denominator == 1) return share.numerator;
  if (100 % share.denominator != 0) return format_layer_share(share);
  return static_cast<double>(share.numerator) / share.denominator;
}

}  // namespace

Json layout_keys(const Layout& layout, const PartialLayout& written) {
  Json keys{{"pp", layout.pp()},
            {"dp", layout.dp()},
            {"dp_replicate", layout.degrees[Axis::dp_replicate]},
            {"dp_shard", layout.degrees[Axis::dp_shard]},
            {"cfg", layout.cfg()},
            {"sp", layout.sp()},
            {"ring", layout.ring()},
            {"ulysses", layout.ulysses()},
            {"tp", layout.tp()},
            {"ep", layout.ep},
            {"etp", layout.etp},
            {"order", order_of(layout, written)},
            {"zero", layout.zero},
            {"micro_batch_size", layout.micro_batch_size},
            {"num_micro_batches", layout.num_micro_batches},
            {"schedule", schedule_of(layout, written)},
            {"virtual_stages", layout.virtual_stages},
            {"stage_layers", layout.stage_layers},
            {"recompute", recompute_value(layout)},
            {"recompute_layers", share_value(layout.recompute_layers)},
            {"tp_sequence_parallel", layout.tp_sequence_parallel},
            {"sp_mode", name_of(layout.sp_mode)},
            {"offload", name_of(layout.offload)},
            {"offload_optimizer", layout.offload_optimizer}};
  if (written.ring_as_cp) keys["cp"] = layout.ring();
  if (layout.hsdp) {
    keys["hsdp"] = {{"replicate", layout.hsdp->replicate}, {"shard", layout.hsdp->shard}};
  }
  if (written.hsdp_ignore || !layout.hsdp_ignore.empty()) keys["hsdp_ignore"] = layout.hsdp_ignore;
  if (!written.groups.empty()) {
    keys["groups"] = written.groups;
  } else if (layout.device_order) {
    keys["groups"] = groups_of_order(layout);
  }
  return keys;
}

}  // namespace meshwright
