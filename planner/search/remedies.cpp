#include "planner/search/remedies.h"

#include <algorithm>
#include <limits>
#include <optional>

#include <fmt/format.h>

#include "planner/search/sweep.h"
#include "planner/spec/limits.h"
#include "planner/spec/quantity.h"

namespace meshwright {
namespace {

constexpr int64_t kMostGrowth = 256;
constexpr double kNoLayout = std::numeric_limits<double>::infinity();

class Trier {
 public:
  Trier(const Plan& plan, const std::stop_token& stop)
      : plan_(plan), options_{.top = 1, .stop = stop} {}

  /// Notes `remedy` if something fits after `change`.
  template <class Change>
  void attempt(std::string remedy, Change change) {
    Plan changed = plan_;
    change(changed);
    if (shortfall(changed) <= 0) remedies.push_back(std::move(remedy));
  }

  /// Doubles the GPUs until something fits, and then looks between that and its half.
  void grow() {
    const Cluster& cluster = plan_.cluster.value();
    const auto shortfall_on = [&](int64_t gpus) {
      Plan changed = plan_;
      changed.cluster.value().gpus = gpus;
      return shortfall(changed);
    };
    const int64_t most = std::min(kMostGrowth * cluster.gpus, limits::kRanks);
    double before = kNoLayout;
    for (int64_t gpus = 2 * cluster.gpus; gpus <= most; gpus *= 2) {
      const double now = shortfall_on(gpus);
      if (now > 0) {
        // Each doubling saves about half of what the last did, so the rest cannot close this gap.
        if (now < kNoLayout && before - now < now / 4) return;
        before = now;
        continue;
      }
      int64_t enough = gpus;
      for (const int64_t eighths : {5, 6}) {
        const int64_t nodes = ceil_div(gpus * eighths, 8 * cluster.gpus_per_node);
        const int64_t fewer = nodes * cluster.gpus_per_node;
        if (enough == gpus && fewer < gpus && shortfall_on(fewer) <= 0) enough = fewer;
      }
      return remedies.push_back(fmt::format("use {}", format_count(enough, "GPU")));
    }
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
  /// The bytes by which the smallest layout misses; 0 if one fits.
  [[nodiscard]] double shortfall(const Plan& plan) const {
    double least = kNoLayout;
    for (const Breadth breadth : {Breadth::usual, Breadth::wide}) {
      const Leaders found =
          sweep(plan, enumerate_candidates(plan, breadth), options_, true).leaders;
      if (found.has_fit()) return 0;
      if (const auto& smallest = found.smallest()) {
        least = std::min(least, smallest->cost.memory.reserved - memory_budget(plan));
      }
    }
    return least;
  }

  const Plan& plan_;
  SearchOptions options_;
};

}  // namespace

std::vector<std::string> remedies_for(const Plan& plan, const std::stop_token& stop) {
  Trier trier(plan, stop);
  trier.release("recompute", &PartialLayout::recompute);
  trier.release("zero", &PartialLayout::zero);
  trier.release("micro_batch_size", &PartialLayout::micro_batch_size);
  trier.release("offload", &PartialLayout::offload);
  trier.release("offload_optimizer", &PartialLayout::offload_optimizer);
  const Framework framework = plan.layout.framework;
  if (trier.remedies.empty() && plan.lines.contains("layout")) {
    trier.attempt("leave all of `layout` open", [&](Plan& changed) {
      changed.layout = {.framework = framework};
      std::erase_if(changed.lines,
                    [](const auto& line) { return line.first.starts_with("layout"); });
    });
  }
  if (framework != Framework::torch) {
    trier.attempt(fmt::format("use sharding or offload that {} lacks (`framework: torch`)",
                              name_of(framework)),
                  [](Plan& changed) { changed.layout.framework = Framework::torch; });
  }
  if (plan.workload.extra_memory > 0) {
    trier.attempt("lower `extra_memory`", [](Plan& changed) { changed.workload.extra_memory = 0; });
  }
  trier.grow();
  return std::move(trier.remedies);
}

}  // namespace meshwright
