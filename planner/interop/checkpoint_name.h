#pragma once

#include <string_view>

#include "planner/interop/dialect.h"

namespace meshwright::interop {

/// The keys of `model` that a checkpoint's name or path stands for, by
/// configs/dialects/checkpoints.yaml: a preset, and what the name says besides. Empty if it is
/// none of them.
Facts preset_named(std::string_view checkpoint);

}  // namespace meshwright::interop
