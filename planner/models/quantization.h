#pragma once

#include "planner/base/field.h"
#include "planner/models/fields.h"
#include "planner/nn/model.h"

namespace meshwright {

/// Reads a config's `quantization_config`, which may be absent, for its backbone.
void read_quantization(const Field& field, Part& part);

/// The same as a key of `model`: `fp8`, `{format: int4, bits: 4.5, skip: [self_attn]}`, or `off`.
ModelField quantization_field(Part& part);

}  // namespace meshwright
