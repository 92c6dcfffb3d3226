#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/job/actions.h"
#include "planner/job/layout_table.h"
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

template <class T>
Json written_value(const T& value, const Layout&, const PartialLayout&) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else {
    return value;
  }
}

Json written_value(Schedule schedule, const Layout& layout, const PartialLayout& written) {
  if (schedule != Schedule::listed) return name_of(schedule);
  return written.actions.empty() ? spell_actions(layout) : written.actions;
}

Json written_value(Recompute mode, const Layout& layout, const PartialLayout&) {
  if (mode != Recompute::modules) return name_of(mode);
  return module_names(layout.recompute_modules);
}

/// A number where two decimals say it exactly.
Json written_value(LayerShare share, const Layout&, const PartialLayout&) {
  if (share.denominator == 1) return share.numerator;
  if (100 % share.denominator != 0) return format_layer_share(share);
  return static_cast<double>(share.numerator) / share.denominator;
}

Json written_value(OffloadShare share, const Layout& layout, const PartialLayout& written) {
  if (share.layers.denominator == 1) return static_cast<bool>(share);
  return written_value(share.layers, layout, written);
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
            {"order", order_of(layout, written)}};
  for_each_layout_key(
      [&](const auto& key) { keys[key.name] = written_value(layout.*key.value, layout, written); });
  // Few jobs have a use for these keys, so they are left out while they have their defaults.
  const Layout usual;
  for_each_layout_key([&](const auto& key) {
    const Applies applies = key.traits.applies;
    if (applies != Applies::costed_parts && applies != Applies::zero3) return;
    if (!(written.*key.written) && layout.*key.value == usual.*key.value) {
      keys.erase(std::string(key.name));
    }
  });
  if (!written.offload_activations && !layout.offload_activations)
    keys.erase("offload_activations");
  if (layout.vae_parallel > 1) keys["vae_tiling"] = layout.vae_tiling;
  if (written.ring_as_cp) keys["cp"] = layout.ring();
  if (layout.hsdp) {
    keys["hsdp"] = {{"replicate", layout.hsdp->replicate}, {"shard", layout.hsdp->shard}};
  }
  if (!written.hsdp_ignore && layout.hsdp_ignore.empty()) keys.erase("hsdp_ignore");
  if (!written.groups.empty()) {
    keys["groups"] = written.groups;
  } else if (layout.device_order) {
    keys["groups"] = groups_of_order(layout);
  }
  return keys;
}

}  // namespace meshwright
