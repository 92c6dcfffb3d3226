#pragma once

#include <algorithm>
#include <limits>

#include "planner/cost/reservation.h"
#include "planner/plan/plan.h"

namespace meshwright {

/// What a layout of a plan must keep within: its GPU, and `expect.max_memory`.
class MemoryBudget {
 public:
  explicit MemoryBudget(const Plan& plan) {
    if (plan.expect.max_memory && !plan.expect.ignores({"expect.max_memory"})) {
      cap_ = *plan.expect.max_memory;
    }
    const Cluster& cluster = plan.cluster.value();
    most_allocated_ =
        std::min(cap_, available_memory(cluster) / (1 - cluster.gpu.constants.memory_error));
  }

  [[nodiscard]] double cap() const { return cap_; }

  /// No layout that allocates more is admitted.
  [[nodiscard]] double most_allocated() const { return most_allocated_; }

  /// The bytes by which a layout misses being admitted, if only as `tight`.
  [[nodiscard]] double excess(const Reservation& memory) const {
    return std::max(memory.low - memory.available, memory.reserved - cap_);
  }

  /// And those by which it misses having room.
  [[nodiscard]] double lack_of_room(const Reservation& memory) const {
    return std::max(memory.high - memory.available, memory.reserved - cap_);
  }

 private:
  double cap_ = std::numeric_limits<double>::infinity();
  double most_allocated_ = 0;
};

}  // namespace meshwright
