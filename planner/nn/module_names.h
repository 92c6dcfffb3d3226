#pragma once

#include <optional>
#include <span>
#include <string>

#include "planner/base/diagnostic.h"
#include "planner/job/workload.h"
#include "planner/nn/model.h"

// Keys of a plan that name modules of its model.
namespace meshwright {

/// Reports each of LoRA's targets that names no linear layer of the model.
void check_lora_targets(const Model& model, const Lora& lora, Diagnostics& diagnostics);

/// Reports each name in `frozen` and `lora.also_train` that is no part or module, and a step that
/// is left with nothing to train.
void check_frozen(const Model& model, const Workload& workload, Diagnostics& diagnostics);

/// Warns of each name in `hsdp_ignore` that no parameter has.
void check_hsdp_ignore(const Model& model, const std::optional<Lora>& lora,
                       std::span<const std::string> ignored, Diagnostics& diagnostics);

}  // namespace meshwright
