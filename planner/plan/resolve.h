#pragma once

#include <optional>
#include <string_view>

#include "planner/plan/plan.h"

namespace meshwright {

/// Fills in the defaults of `written`, and reports every reason why it cannot split this model
/// and workload. Gives nothing if there is one. The model and the workload's counts may be absent;
/// what depends on them is then not checked.
std::optional<Layout> resolve_layout(const PartialLayout& written,
                                     const std::optional<Model>& model, const Workload& workload,
                                     Diagnostics& diagnostics);

/// Reports a layout that does not use every GPU of the plan's cluster exactly once.
void check_world_size(const Plan& plan, Diagnostics& diagnostics);

/// Which of `model`, `workload.seq_len` and `workload.global_batch` the plan lacks.
std::vector<std::string_view> keys_missing_for_job(const Plan& plan);

enum class Needs : uint8_t { job, job_and_cluster };

/// Throws a `Failure` that names each key that the plan lacks.
void require_keys(const Plan& plan, Needs needs);

/// Throws a `Failure` with all that keeps the plan from being lowered onto its cluster.
Job resolve_job(const Plan& plan, Needs needs = Needs::job);

}  // namespace meshwright
