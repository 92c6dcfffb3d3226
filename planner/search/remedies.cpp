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
    const auto fits_on = [&](int64_t gpus) { return fit_of(on_gpus(plan_, gpus)).has_value(); };
    const int64_t most =
        std::min(std::max(kLargeCluster, kLeastGrowth * cluster.gpus), limits::kRanks);
    const size_t doublings = std::bit_width(static_cast<size_t>(most / cluster.gpus));
    size_t done = 0;
    for (int64_t gpus = 2 * cluster.gpus; gpus <= most; gpus *= 2) {
      report_progress(options_, ++done, doublings);
      if (!fits_on(gpus)) continue;
      const int64_t per_node = on_gpus(plan_, gpus).cluster.value().gpus_per_node;
      int64_t enough = gpus;
      for (const int64_t eighths : {5, 6}) {
        const int64_t fewer = ceil_div(gpus * eighths, 8 * per_node) * per_node;
        if (enough == gpus && fewer < gpus && fits_on(fewer)) enough = fewer;
      }
      return remedies.push_back(fmt::format("use {}", format_count(enough, "GPU")));
    }
  }

  void enlarge_hosts() {
    if (const auto hosts = hosts_for(plan_); hosts && !hosts->empty()) {
      remedies.push_back("have " + *hosts);
    }
  }

  /// FSDP's CPU offload, or DeepSpeed's of parameters. The search offers neither, since not every
  /// tool on these frameworks can be told to use them.
  void offload_all_state() {
    const PartialLayout& layout = plan_.layout;
    const bool has_it =
        layout.framework == Framework::transformers || layout.framework == Framework::deepspeed;
    if (!has_it || !plan_.workload.trains() || layout.offload) return;
    Plan changed = plan_;
    changed.layout.zero = 3;
    changed.layout.offload = Offload::layerwise;
    changed.layout.offload_optimizer = true;
    for (const char* key : {"layout.zero", "layout.offload", "layout.offload_optimizer"}) {
      changed.lines.emplace(key, 0);
    }
    const auto hosts = hosts_for(changed);
    if (!hosts) return;
    remedies.push_back(
        fmt::format("write `zero: 3, offload: layerwise, offload_optimizer: true` in `layout`{}{}",
                    hosts->empty() ? "" : " and have ", *hosts));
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
  /// The nodes on which something fits: empty for the plan's own, and nothing if larger ones do not
  /// help.
  [[nodiscard]] std::optional<std::string> hosts_for(Plan plan) const {
    constexpr double kMostGrowth = 4;
    Cluster& cluster = plan.cluster.value();
    const double before = cluster.node_memory();
    cluster.host_memory = kMostGrowth * before;
    const auto fit = fit_of(plan);
    if (!fit) return std::nullopt;
    if (fit->on_host <= before) return "";
    return fmt::format("nodes with `host_memory: {:.0f}GiB`", std::ceil(fit->on_host / 0x1p30));
  }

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
  if (trier.remedies.empty()) trier.offload_all_state();
  trier.grow();
  return std::move(trier.remedies);
}

}  // namespace meshwright
