#pragma once

#include <optional>

#include "planner/plan/plan.h"

// What must divide for a program to be built. These checks live with the planner, not with the
// other rules, because the search must pass them too.
namespace meshwright {

void check_model_divides(const Model& model, const Layout& layout, Diagnostics& diagnostics);
void check_tokens_divide(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics);

/// Whether `tp` divides the tokens of every `sp` rank, as `tp_sequence_parallel` needs.
bool tp_divides_shards(const std::optional<Model>& model, const Workload& workload,
                       const Layout& layout);

/// Whether the model sends whole tokens to its experts, which is what `ep` and `etp` split.
inline bool routes_tokens(const Model& model) {
  return model.backbone().experts.count > 0 && !model.backbone().experts_by_head;
}

}  // namespace meshwright
