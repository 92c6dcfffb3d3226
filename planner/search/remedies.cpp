#include "planner/search/remedies.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/search/fits.h"
#include "planner/search/sweep.h"

namespace meshwright {
namespace {

/// The cluster grows to the first of these, or by the second if that is more.
constexpr int64_t kLargeCluster = 4096;
constexpr int64_t kLeastGrowth = 4;

class Trier {
 public:
  Trier(const Plan& plan, const SearchOptions& options)
      : plan_(plan), options_(options), quiet_{.stop = options.stop} {}

  /// Notes `remedy` if something fits after `change`.
  template <class Change>
  void attempt(std::string remedy, Change change) {
    Plan changed = plan_;
    change(changed);
    if (fit_of(changed)) remedies.push_back(std::move(remedy));
  }

  /// Doubles the GPUs until something fits, and then looks between that and its half.
  void grow() {
    const Cluster& cluster = plan_.cluster.value();
    // A node that has few GPUs only because the cluster has no more fills up first.
    const bool is_part_of_node = !cluster.node && !plan_.lines.contains("cluster.gpus_per_node") &&
                                 !plan_.lines.contains("cluster.nodes");
    const auto per_node = [&](int64_t gpus) {
      return is_part_of_node ? std::min(gpus, Cluster{}.gpus_per_node) : cluster.gpus_per_node;
    };
    const auto fits_on = [&](int64_t gpus) {
      Plan changed = plan_;
      changed.cluster.value().gpus = gpus;
      changed.cluster.value().gpus_per_node = per_node(gpus);
      return fit_of(changed).has_value();
    };
    const int64_t most =
        std::min(std::max(kLargeCluster, kLeastGrowth * cluster.gpus), limits::kRanks);
    const size_t doublings = std::bit_width(static_cast<size_t>(most / cluster.gpus));
    size_t done = 0;
    for (int64_t gpus = 2 * cluster.gpus; gpus <= most; gpus *= 2) {
      report_progress(options_, ++done, doublings);
      if (!fits_on(gpus)) continue;
      int64_t enough = gpus;
      for (const int64_t eighths : {5, 6}) {
        const int64_t fewer = ceil_div(gpus * eighths, 8 * per_node(gpus)) * per_node(gpus);
        if (enough == gpus && fewer < gpus && fits_on(fewer)) enough = fewer;
      }
      return remedies.push_back(fmt::format("use {}", format_count(enough, "GPU")));
    }
  }

  void enlarge_hosts() {
    constexpr double kGiB = 0x1p30;
    constexpr double kMostGrowth = 4;
    Plan changed = plan_;
    Cluster& cluster = changed.cluster.value();
    const double before = cluster.node_memory();
    cluster.host_memory = kMostGrowth * before;
    const auto fit = fit_of(changed);
    if (!fit || fit->on_host <= before) return;
    remedies.push_back(
        fmt::format("have nodes with `host_memory: {:.0f}GiB`", std::ceil(fit->on_host / kGiB)));
  }

  /// Leaves a key open, if it is written.
  template <class T>
  void release(std::string_view key, std::optional<T> PartialLayout::* member) {
    if (!(plan_.layout.*member)) return;
    attempt(fmt::format("leave `{}` open", key), [&](Plan& changed) {
      (changed.layout.*member).reset();
      changed.lines.erase(fmt::format("layout.{}", key));
    });
  }

  std::vector<std::string> remedies;

 private:
  [[nodiscard]] std::optional<Smallest> fit_of(const Plan& plan) const {
    const Fits found = find_fits(plan, Breadth::wide, Effort::likely, 1, quiet_);
    return found.meshes.empty() ? std::nullopt : found.smallest;
  }

  const Plan& plan_;
  const SearchOptions& options_;
  SearchOptions quiet_;
};

}  // namespace

std::vector<std::string> remedies_for(const Plan& plan, const SearchOptions& options) {
  Trier trier(plan, options);
  trier.release("recompute", &PartialLayout::recompute);
  trier.release("recompute_layers", &PartialLayout::recompute_layers);
  trier.release("zero", &PartialLayout::zero);
  trier.release("micro_batch_size", &PartialLayout::micro_batch_size);
  trier.release("offload", &PartialLayout::offload);
  trier.release("offload_optimizer", &PartialLayout::offload_optimizer);
  trier.release("offload_activations", &PartialLayout::offload_activations);
  trier.release("offload_idle", &PartialLayout::offload_idle);
  trier.release("shard_encoders", &PartialLayout::shard_encoders);
  trier.release("vae_tiling", &PartialLayout::vae_tiling);
  if (trier.remedies.empty() && plan.lines.contains("layout")) {
    trier.attempt("leave all of `layout` open", [&](Plan& changed) {
      changed.layout = {.framework = plan.layout.framework};
      std::erase_if(changed.lines,
                    [](const auto& line) { return line.first.starts_with("layout"); });
    });
  }
  if (plan.workload.extra_memory > 0) {
    trier.attempt("lower `extra_memory`", [](Plan& changed) { changed.workload.extra_memory = 0; });
  }
  if (!plan.model.value().costed_parts.empty()) {
    trier.attempt("run the encoders and the VAE elsewhere, and leave them out of `model.parts`",
                  [](Plan& changed) { changed.model.value().costed_parts.clear(); });
  }
  trier.enlarge_hosts();
  trier.grow();
  return std::move(trier.remedies);
}

}  // namespace meshwright
