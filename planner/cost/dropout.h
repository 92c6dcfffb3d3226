#pragma once

#include "planner/job/workload.h"

namespace meshwright {

/// Where a stack draws masks. No program has them, so cost adds them to a program's ops.
struct Dropout {
  bool hidden = false;
  bool attention = false;
};

inline Dropout dropout_of(const Workload& workload) {
  return {workload.trains() && workload.hidden_dropout > 0,
          workload.trains() && workload.attention_dropout > 0};
}

}  // namespace meshwright
