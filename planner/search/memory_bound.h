#pragma once

#include <vector>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "planner/search/recompute_choices.h"

namespace meshwright {

/// What a layout allocates at its peak, from counts of parameters and one layer on one rank. It
/// reads only the degrees, `zero` and the offloads, and lowers nothing for them, so it can sort
/// tens of thousands of meshes in the time that costing a hundred takes.
class MemoryBound {
 public:
  MemoryBound(const Plan& plan, const std::vector<RecomputeChoice>& recomputes);

  /// No layout with those keys allocates less: this is a mean over its stages. It is infinite if
  /// all hosts together cannot hold one copy of what is offloaded.
  [[nodiscard]] double least(const Layout& layout, int64_t micro_batch_size = 1) const;

  /// About what the smallest of them allocates.
  [[nodiscard]] double likely(const Layout& layout) const;

 private:
  /// Parameters that a layout treats alike.
  struct Parameters {
    double count;
    bool in_layers;
    bool of_experts;
    bool frozen;
    bool is_adapter;
    double bytes_each;  ///< Of a working weight.
  };

  [[nodiscard]] double on_hosts(const Layout& layout) const;
  /// Of the whole layers or the whole ends, as if one stage had them.
  [[nodiscard]] double state(const Layout& layout, bool in_layers) const;
  [[nodiscard]] double gradients(const Layout& layout) const;
  [[nodiscard]] double one_streamed_layer(const Layout& layout) const;
  [[nodiscard]] double ranks_splitting(const Parameters& some, const Layout& layout) const;

  Recipe recipe_;
  double all_hosts_;  ///< Their memory.
  std::vector<Parameters> parameters_;
  // By one layer for one sample, on one rank.
  double least_saved_ = 0;
  double plain_saved_ = 0;
};

}  // namespace meshwright
