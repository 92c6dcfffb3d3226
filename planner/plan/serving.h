#pragma once

#include <optional>

#include "planner/plan/plan.h"

// What a layout means for a job that generates, and which such jobs have a program.
namespace meshwright {

/// `written`, with the defaults that differ from training's. `mesh` has the degrees. Each replica's
/// requests are shared out over as many micro-batches as there are stages, so that each has one.
PartialLayout with_serving_defaults(PartialLayout written, const std::optional<Model>& model,
                                    const Workload& workload, const Layout& mesh);

/// Reports the keys that a served job cannot take.
void check_served_layout(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics);

/// Whether the plan names an engine that serves its model, but does not say `kind: generate`. It
/// then has a mesh, and no step.
bool is_served_without_requests(const Plan& plan);

/// Why a plan that an engine may well serve has no program here, if that is so.
std::optional<Diagnostic> why_not_served(const Plan& plan);

}  // namespace meshwright
