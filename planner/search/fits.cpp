#include "planner/search/fits.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "planner/search/memory_bound.h"
#include "planner/search/memory_budget.h"
#include "planner/search/sweep.h"

namespace meshwright {
namespace {

constexpr int64_t kLikelyMeshes = 24;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// Where a stage has very few layers, recomputing all of one can hold a little more at its peak
/// than recomputing a part. So the other choices are tried too if the last misses by this share.
constexpr double kNearMiss = 0.15;

/// A mesh, with the least figures of the shardings that its framework allows.
struct BoundedMesh {
  const PartialLayout* mesh;
  double least = kUnbounded;
  double likely = kUnbounded;
};

class FitFinder {
 public:
  FitFinder(const Plan& plan, Breadth breadth, size_t wanted, const SearchOptions& options)
      : plan_(plan),
        wanted_(wanted),
        options_(options),
        rules_(plan),
        recomputes_(recompute_choices(plan, rules_, breadth)),
        bound_(plan, recomputes_),
        model_(recipe_of(plan), plan.cluster.value()),
        memory_budget_(plan),
        budget_(memory_budget_.most_allocated()),
        host_budget_(plan.cluster.value().node_memory()) {}

  Fits run(Breadth breadth, Effort effort) {
    const Trials meshes = mesh_choices(plan_, breadth);
    std::vector<BoundedMesh> open;
    for (const PartialLayout& mesh : meshes) {
      if (plan_.workload.global_batch % mesh.dp.value() != 0) continue;
      if (const auto own = bounded(mesh)) open.push_back(*own);
    }
    std::ranges::stable_sort(open, {}, &BoundedMesh::likely);
    auto next = open.begin();
    for (int64_t tried = 0; next != open.end() && tried < kLikelyMeshes && !is_over(); ++next) {
      tried += try_mesh(*next->mesh, true) ? 1 : 0;
    }
    if (effort == Effort::likely) return {fitting_, smallest_};

    open.erase(open.begin(), next);
    std::erase_if(open, [&](const BoundedMesh& each) { return each.least > budget_; });
    // Meshes that differ only in `pp` and `dp` share their blocks.
    std::ranges::stable_sort(open, {}, [](const BoundedMesh& each) {
      const PartialLayout& mesh = *each.mesh;
      return std::tuple(mesh.sp, mesh.degrees[Axis::ring], mesh.degrees[Axis::tp], mesh.ep,
                        mesh.etp);
    });
    for (size_t i = 0; i < open.size() && !is_over(); ++i) {
      try_mesh(*open[i].mesh, false);
      report_progress(options_, i + 1, open.size());
    }
    return {fitting_, smallest_};
  }

 private:
  enum class Outcome : uint8_t { refused, too_large, fits };

  [[nodiscard]] bool is_over() const {
    return options_.stop.stop_requested() || fitting_.size() >= wanted_;
  }

  [[nodiscard]] double least_allocated(const Layout& layout) const {
    return model_.corrected({0, bound_.least(layout)}).bytes;
  }

  /// Nothing if the framework allows no sharding of it.
  [[nodiscard]] std::optional<BoundedMesh> bounded(const PartialLayout& mesh) const {
    Layout layout{.framework = mesh.framework};
    for (const Axis axis : every<Axis>()) layout.degrees[axis] = mesh.degrees[axis].value_or(1);
    layout.degrees[Axis::dp_shard] = mesh.dp.value();
    layout.ep = mesh.ep.value_or(1);
    layout.etp = etp_of(mesh, plan_.model.value());
    std::optional<BoundedMesh> own;
    for (const ShardingKind& kind : sharding_kinds(plan_, mesh, true)) {
      layout.zero = kind.zero;
      layout.offload = kind.offload;
      layout.offload_optimizer = kind.offload_optimizer;
      if (!rules_.allows(layout, RulePart::sharding)) continue;
      if (!own) own = {&mesh};
      const double least = least_allocated(layout);
      own->least = std::min(own->least, least);
      if (least < kUnbounded) own->likely = std::min(own->likely, bound_.likely(layout));
    }
    return own;
  }

  /// Returns whether the mesh has a layout. Unless `seeks_smallest`, only a fit is of interest.
  bool try_mesh(const PartialLayout& mesh, bool seeks_smallest) {
    const auto could_matter = [&](const Layout& layout) {
      const double least = least_allocated(layout);
      return least <= budget_ || (seeks_smallest && (!smallest_ || !smallest_->fits_host ||
                                                     least <= smallest_->memory.reserved));
    };
    MeshCandidates own = smallest_candidates(plan_, rules_, mesh);
    bool has_layout = false;
    for (const RankMapping& mapping : own.mappings | std::views::reverse) {
      for (Layout& layout : own.batchings.front()) {
        set_mapping(layout, mapping);
        const Outcome outcome =
            could_matter(layout) ? try_recomputes(layout, mapping) : Outcome::too_large;
        has_layout = has_layout || outcome != Outcome::refused;
        if (outcome != Outcome::fits) continue;
        fitting_.push_back(mesh);
        return true;
      }
    }
    return has_layout;
  }

  /// The order decides which stages share a node. This takes the first that fits, or else the best,
  /// and returns what the fullest node then holds.
  double take_order_for_host(const StageSummaries& stages, const RankMapping& mapping,
                             Layout& layout) const {
    std::pair least(kUnbounded, layout.order);
    for (const AxisOrder& order : mapping.orders) {
      layout.order = order;
      least = std::min(least, {model_.host_bytes(stages, layout), order});
      if (least.first <= host_budget_) break;
    }
    layout.order = least.second;
    return least.first;
  }

  Outcome try_recomputes(Layout& layout, const RankMapping& mapping) {
    Outcome outcome = Outcome::refused;
    for (const RecomputeChoice& choice : recomputes_ | std::views::reverse) {
      if (choice.fits_share) continue;
      set_recompute(layout, choice);
      if (!rules_.allows(layout, RulePart::whole)) continue;
      outcome = Outcome::too_large;
      const StageSummaries stages = model_.summarize(layout);
      const Reservation memory = model_.reservation(stages, layout);
      const double excess = memory_budget_.excess(memory);
      const double on_host = take_order_for_host(stages, mapping, layout);
      const bool fits_host = on_host <= host_budget_;
      if (!smallest_ ||
          (fits_host ? !smallest_->fits_host || excess < memory_budget_.excess(smallest_->memory)
                     : !smallest_->fits_host && on_host < smallest_->on_host)) {
        smallest_ = {layout, memory, on_host, fits_host};
      }
      if (fits_host && excess <= 0) return Outcome::fits;
      if (!fits_host || excess > kNearMiss * budget_) break;
    }
    return outcome;
  }

  const Plan& plan_;
  size_t wanted_;
  const SearchOptions& options_;
  SearchRules rules_;
  std::vector<RecomputeChoice> recomputes_;
  MemoryBound bound_;
  CostModel model_;
  MemoryBudget memory_budget_;
  double budget_;  ///< Allocated.
  double host_budget_;
  std::optional<Smallest> smallest_;
  Trials fitting_;
};

}  // namespace

Fits find_fits(const Plan& plan, Breadth breadth, Effort effort, size_t wanted,
               const SearchOptions& options) {
  return FitFinder(plan, breadth, wanted, options).run(breadth, effort);
}

}  // namespace meshwright
