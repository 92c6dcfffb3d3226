#pragma once

#include <cstdint>
#include <optional>

#include "planner/cost/reservation.h"
#include "planner/plan/plan.h"
#include "planner/search/choices.h"
#include "planner/search/search.h"

// Whether anything fits is a question about memory alone, which is much cheaper than a ranking: no
// larger micro-batch or smaller group of shards makes a layout smaller.
namespace meshwright {

enum class Effort : uint8_t {
  likely,   ///< Looks only at the few meshes that are likely to be smallest.
  certain,  ///< Also at every other that a lower bound does not rule out.
};

struct Smallest {
  Layout layout;
  Reservation memory;
  double on_host = 0;  ///< Of the fullest node.
  bool fits_host = false;
};

struct Fits {
  Trials meshes;  ///< Those of `mesh_choices` on which a layout fits, the likely smallest first.
  /// Of the layouts that were seen, and of those that fit their hosts if any does. Nothing if no
  /// layout passes the rules.
  std::optional<Smallest> smallest;
};

/// It ends once it has `wanted` meshes. `faults_of` is not asked.
Fits find_fits(const Plan& plan, Breadth breadth, Effort effort, size_t wanted,
               const SearchOptions& options);

}  // namespace meshwright
