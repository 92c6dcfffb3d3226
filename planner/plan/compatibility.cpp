#include "planner/plan/compatibility.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/mesh/mesh.h"
#include "planner/plan/divisibility.h"

namespace meshwright {
namespace {

bool check_expert_grid(const Layout& layout, Diagnostics& diagnostics) {
  const int64_t ranks = layout.ranks_per_stage();
  if (ranks % (layout.ep * layout.etp) == 0) return true;
  const int64_t etp = std::gcd(layout.etp, ranks);
  diagnostics.push_back(
      {"mesh.experts", layout.ep > 1 ? "layout.ep" : "layout.etp",
       fmt::format("the experts' grid of ep {} × etp {} does not divide the {} of a stage",
                   layout.ep, layout.etp, format_count(ranks, "rank")),
       fmt::format("`ep` and `etp` add no ranks: use `ep: {}` and `etp: {}`, or a larger `dp`",
                   std::gcd(layout.ep, ranks / etp), etp)});
  return false;
}

/// `ulysses` ranks own different heads of a mixture, unless `tp` has taken those.
bool heads_differ_over_sp(const Model& model, const Layout& layout) {
  const Part& part = model.backbone();
  return part.experts_by_head && part.experts.count > 0 && layout.tp() == 1 && layout.ulysses() > 1;
}

void check_hsdp(const std::optional<Model>& model, const Layout& layout, Diagnostics& diagnostics) {
  // Without a model only the groups are asked for, and stages do not change those.
  for (const Axis axis : {Axis::tp, Axis::pp}) {
    if (layout.degrees[axis] == 1 || (axis == Axis::pp && !model)) continue;
    diagnostics.push_back(
        {"mesh.hsdp", "layout.hsdp",
         fmt::format("`hsdp` shards one set of weights over the whole world, but the ranks of {} "
                     "{} hold different ones",
                     name_of(axis), layout.degrees[axis]),
         fmt::format("use `dp_replicate` and `dp_shard`, which shard within `{0}`; or remove `{0}`",
                     name_of(axis))});
  }
  if (model && heads_differ_over_sp(*model, layout) &&
      std::ranges::count(layout.hsdp_ignore, "experts") == 0) {
    diagnostics.push_back({"mesh.hsdp", "layout.hsdp_ignore",
                           fmt::format("the ranks of ulysses {} own different experts, which "
                                       "`hsdp` would gather into one",
                                       layout.ulysses()),
                           "add `experts` to `hsdp_ignore`"});
  }
}

bool experts_differ_over(Group group, const Layout& layout) {
  const Mesh mesh(layout);
  const Grouping& traders = mesh[Group::ep_etp];
  return std::ranges::any_of(mesh[group].members(0), [&](Rank member) {
    return traders.index_of(member) != traders.index_of(0);
  });
}

void check_offload(const Model& model, const Workload& workload, const Layout& layout,
                   bool has_expert_grid, Diagnostics& diagnostics) {
  const auto report = [&](std::string message, std::string help) {
    diagnostics.push_back({"mesh.offload", "layout.offload", std::move(message), std::move(help)});
  };
  if (layout.hsdp || (layout.zero == 3 && layout.offload == Offload::layerwise_allgather)) {
    return layout.hsdp
               ? report(
                     "`offload` streams whole blocks from the host, but `hsdp` keeps them as "
                     "shards on the GPUs",
                     "remove one of `hsdp` and `offload`")
               : report("`layerwise_allgather` and zero 3 would each cut a block into slices",
                        "use `offload: layerwise`, which keeps the shards of zero 3 on the host");
  }
  if (layout.offload != Offload::layerwise_allgather) return;
  const Group group = layout.dp() > 1 ? Group::dp : Group::sp;
  if (workload.trains()) {
    report(
        "`layerwise_allgather` keeps only a slice of each block on a host, where training has "
        "to update the whole",
        "use `offload: layerwise`; or `zero: 3`, which gathers slices too");
  } else if ((group == Group::sp && heads_differ_over_sp(model, layout)) ||
             (routes_tokens(model) && has_expert_grid && experts_differ_over(group, layout))) {
    report(fmt::format("`layerwise_allgather` gathers over `{}`, whose ranks own different experts",
                       name_of(group)),
           group == Group::sp ? "use `offload: layerwise`, or `dp: 2` or more"
                              : "use `offload: layerwise`");
  }
}

void check_saved_values(const Workload& workload, const Layout& layout, Diagnostics& diagnostics) {
  const auto report = [&](std::string message, std::string help) {
    diagnostics.push_back(
        {"mesh.offload", "layout.offload_activations", std::move(message), std::move(help)});
  };
  const LayerShare offloaded = layout.offload_activations.layers;
  if (!layout.offload_activations) return;
  if (!workload.trains()) {
    report("`offload_activations` is set, but only training saves any", "remove it");
  } else if (!offloaded.is_all() && offloaded != leading_share(layout)) {
    report(fmt::format("a chunk has at most two kinds of layer, and {} would recompute while {} "
                       "offload",
                       format_layer_share(layout.recompute_layers), format_layer_share(offloaded)),
           "give both keys the same share, or let one of them cover all layers");
  }
}

}  // namespace

void check_compatibility(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics) {
  const bool has_expert_grid = check_expert_grid(layout, diagnostics);
  if (layout.hsdp) check_hsdp(model, layout, diagnostics);
  check_saved_values(workload, layout, diagnostics);
  if (!model) return;

  if (is_v_shaped(layout.schedule) && model->backbone().has("tied_embeddings")) {
    diagnostics.push_back(
        {"schedule.virtual_stages", "layout.schedule",
         fmt::format("under `{}` the two chunks of the first rank would share the tied embedding, "
                     "and each complete its gradient alone",
                     name_of(layout.schedule)),
         "use `schedule: interleaved`"});
  }
  if (layout.cfg() > 1 && (workload.trains() || !workload.guidance)) {
    diagnostics.push_back(
        {"mesh.cfg", "layout.cfg",
         fmt::format("cfg {} splits the branches of guidance, and this step has only one",
                     layout.cfg()),
         model->is_diffusion() ? "give those ranks to `dp` or `sp`; or use `kind: denoise` with "
                                 "`guidance: true`"
                               : "give those ranks to `dp`"});
  }
  if (routes_tokens(*model) && layout.tp() > 1 && !layout.tp_sequence_parallel &&
      !workload.generates()) {
    diagnostics.push_back(
        {"shape.experts", "layout.tp_sequence_parallel",
         fmt::format("without `tp_sequence_parallel`, each rank of tp {} would send the same "
                     "tokens to the experts",
                     layout.tp()),
         tp_divides_shards(model, workload, layout)
             ? "set `tp_sequence_parallel: true`"
             : "use `tp: 1`; or a `seq_len` that sp × tp divides, and `tp_sequence_parallel`"});
  }
  if (layout.offload != Offload::none) {
    check_offload(*model, workload, layout, has_expert_grid, diagnostics);
  }
}

}  // namespace meshwright
