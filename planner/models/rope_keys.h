#pragma once

#include <cstdint>
#include <string_view>

#include "planner/ir/rotary.h"
#include "planner/models/fields.h"

// Rotary positions, in a plan and in a config of transformers.
namespace meshwright {

ModelField rope_scaling_field(Rope& rope);

/// transformers 4 writes `rope_theta` and `rope_scaling`; version 5 puts both in `rope_parameters`.
Rope read_rope(Section& config);

/// A mapping like `rope_parameters`, over what `rope` has. `config` is the section around it.
Rope read_rope_parameters(const Field& field, Section& config, Rope rope);

/// The keys that `read_rope` reads, and `max_position_embeddings`.
nlohmann::ordered_json rope_config(const Rope& rope, int64_t positions);

}  // namespace meshwright
