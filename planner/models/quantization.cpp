#include "planner/models/quantization.h"

#include "planner/models/library_keys.h"

namespace meshwright {

void read_quantization(const Field& field, Part& /*part*/) {
  if (field) warn_not_modelled(field, "set", "weights in `workload.dtype`");
}

}  // namespace meshwright
