#include "planner/search/recompute_choices.h"

#include <algorithm>

namespace meshwright {
namespace {

/// The modules whose recomputation saves memory in this job.
RecomputeModules modules_that_save(const Recipe& recipe, const Conventions& conventions) {
  using enum RecomputeModule;
  const Part& part = recipe.model.backbone();
  const bool has_experts = part.experts.count > 0;
  const bool has_dense = !has_experts || !part.dense_layers.empty();
  RecomputeModules saving = module_set({attention});
  saving[core_attention] = recipe.runtime.attention == AttentionKernel::standard;
  saving[mlp] = has_dense;
  saving[mlp_activation] = has_dense || part.experts.shared > 0;
  saving[moe] = saving[moe_activation] = saving[moe_up] = has_experts;
  saving[mla_up] = part.has("latent_attention");
  saving[norms] = !conventions.fused_norms || has_experts || saving[mla_up];
  return saving;
}

class RecomputeLister {
 public:
  RecomputeLister(const Plan& plan, const SearchRules& rules)
      : rules_(rules),
        conventions_(conventions_of(plan.layout.framework)),
        saving_(modules_that_save(recipe_of(plan), conventions_)),
        share_(plan.layout.recompute_layers.value_or(LayerShare{})),
        layout_{.framework = plan.layout.framework} {}

  /// Returns whether it is allowed. One that does what an earlier one does is not added again.
  bool add(Recompute mode, const RecomputeModules& modules = {}) {
    const bool is_none = mode == Recompute::none || share_.numerator == 0;
    const RecomputeChoice choice =
        is_none ? RecomputeChoice{} : RecomputeChoice{mode, modules, share_};
    if (!allows(choice)) return false;
    const Recomputation meant = recomputation_of(layout_);
    if (std::ranges::count(meanings_, meant) == 0) {
      meanings_.push_back(meant);
      choices.push_back(choice);
    }
    return true;
  }

  void add_all(bool fits_share) {
    using enum RecomputeModule;
    const bool has_none = (share_.is_all() || share_.numerator == 0) && add(Recompute::none);
    const Recomputation& selective = conventions_.selective;
    const bool is_useless =
        selective.mode == Recompute::modules &&
        std::ranges::none_of(every<RecomputeModule>(), [&](RecomputeModule each) {
          return selective.modules[each] && saving_[each];
        });
    const bool has_selective =
        !is_useless && selective.mode != Recompute::full && add(Recompute::selective);
    // Meshwright's own `selective` is the first list already, but for these two.
    if (!has_selective || selective.mode != Recompute::selective || saving_[core_attention] ||
        saving_[mla_up]) {
      add_list({core_attention, norms, mlp_activation, moe_activation, mla_up});
    }
    if (!add(Recompute::per_op)) add_list({core_attention, norms, mlp, moe, mla_up});
    const RecomputeChoice some{Recompute::full, {}, {1, 2}, true};
    if (add(Recompute::full) && has_none && fits_share && allows(some)) choices.push_back(some);
  }

  /// The choice that saves most, with what it still saves on the host.
  void add_offloaded() {
    const auto last =
        std::ranges::find(choices.rbegin(), choices.rend(), false, &RecomputeChoice::fits_share);
    if (last == choices.rend()) return;
    RecomputeChoice choice = *last;
    choice.offloaded = {LayerShare{}};
    if (allows(choice)) choices.push_back(choice);
  }

  std::vector<RecomputeChoice> choices;

 private:
  bool allows(const RecomputeChoice& choice) {
    set_recompute(layout_, choice);
    return rules_.allows(layout_, RulePart::recompute);
  }

  /// Of these, the ones that the framework takes and that save something.
  void add_list(std::initializer_list<RecomputeModule> wanted) {
    RecomputeModules modules;
    for (const RecomputeModule each : wanted) {
      modules[each] = conventions_.recompute_modules[each] && saving_[each] &&
                      allows({Recompute::modules, module_set({each}), share_});
    }
    if (modules != RecomputeModules{}) add(Recompute::modules, modules);
  }

  const SearchRules& rules_;
  const Conventions& conventions_;
  RecomputeModules saving_;
  LayerShare share_;
  Layout layout_;
  std::vector<Recomputation> meanings_;
};

}  // namespace

void set_recompute(Layout& layout, const RecomputeChoice& choice) {
  layout.recompute = choice.mode;
  layout.recompute_modules = choice.modules;
  layout.recompute_layers = choice.layers;
  layout.offload_activations = choice.offloaded;
}

std::vector<RecomputeChoice> recompute_choices(const Plan& plan, const SearchRules& rules,
                                               Breadth breadth) {
  const PartialLayout& written = plan.layout;
  RecomputeLister lister(plan, rules);
  if (written.recompute || !plan.workload.trains()) {
    lister.add(written.recompute.value_or(Recompute::none), written.recompute_modules);
  } else {
    lister.add_all(!written.recompute_layers &&
                   !written.offload_activations.value_or(OffloadShare{}));
  }
  if (written.offload_activations) {
    for (RecomputeChoice& choice : lister.choices) choice.offloaded = *written.offload_activations;
  } else if (plan.workload.trains() && breadth == Breadth::wide) {
    lister.add_offloaded();
  }
  return std::move(lister.choices);
}

bool recomputes_one_count(const Layout& layout) {
  const int64_t count = recomputed_layers(layout, std::ranges::max(layout.stage_layers));
  return std::ranges::all_of(layout.stage_layers, [&](int64_t layers) {
    return recomputed_layers(layout, layers) == std::min(count, layers);
  });
}

}  // namespace meshwright
