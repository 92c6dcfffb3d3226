#include "planner/search/sweep.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <tuple>

// The candidates are cut into tasks that share their blocks, and the tasks run in waves. Each task
// of a wave starts from what the earlier waves found, and not from what its neighbours are finding.
// So even the count of costed layouts is the same on every run, with any number of threads.
namespace meshwright {
namespace {

constexpr size_t kFirstWave = 4;

/// One batching on its mesh. Its candidates are numbered from `first`.
struct Lot {
  const MeshCandidates* mesh;
  const Batching* batching;
  int64_t first;
};

struct Task {
  std::vector<Lot> lots;
  size_t kin = 0;  ///< The same for tasks that differ only in the size of their micro-batches.
};

/// Those that usually win come first, which lets the rest be pruned: few ranks on a sequence, and
/// small micro-batches.
std::vector<Task> tasks_of(const Candidates& candidates) {
  const auto kin_of = [](const Layout& layout) {
    return std::tuple(layout.ring(), layout.ulysses(), !layout.tp_sequence_parallel, layout.tp(),
                      layout.etp, layout.ep, layout.cfg(), layout.sp_mode);
  };
  using Kin = decltype(kin_of(Layout{}));
  std::map<Kin, size_t> kins;
  std::map<std::pair<int64_t, Kin>, Task> by_blocks;
  int64_t first = 0;
  for (const MeshCandidates& mesh : candidates.meshes) {
    for (const Batching& batching : mesh.batchings) {
      const Layout& layout = batching.front();
      Task& task = by_blocks[{layout.sp() * layout.micro_batch_size, kin_of(layout)}];
      task.kin = kins.try_emplace(kin_of(layout), kins.size()).first->second;
      task.lots.push_back({&mesh, &batching, first});
      first += std::ssize(batching) * mesh.orders() * std::ssize(candidates.recomputes);
    }
  }
  std::vector<Task> tasks;
  tasks.reserve(by_blocks.size());
  for (auto& [key, task] : by_blocks) tasks.push_back(std::move(task));
  return tasks;
}

class Worker {
 public:
  Worker(const Plan& plan, const Candidates& candidates, const SearchOptions& options)
      : model_(recipe_of(plan), plan.cluster.value()),
        workload_(plan.workload),
        candidates_(candidates),
        options_(options) {}

  void run(const Task& task, SweepResult& result) {
    for (const Lot& lot : task.lots) {
      if (options_.stop.stop_requested()) return;
      std::vector<Contender> contenders;
      for (int64_t number = lot.first; const Layout& layout : *lot.batching) {
        contenders.push_back({layout, {layout, workload_}, number});
        number += lot.mesh->orders() * std::ssize(candidates_.recomputes);
      }
      for (const Recompute mode : candidates_.recomputes) {
        for (Contender& contender : contenders) contender.layout.recompute = mode;
        if (!try_mode(contenders, *lot.mesh, result)) break;
      }
    }
  }

  void share_with(const Worker& other) { model_.share_with(other.model_); }

 private:
  /// A layout of a batching. `number` is that of its next candidate.
  struct Contender {
    Layout layout;
    PipelineFloor floor;
    int64_t number = 0;
  };

  /// One placement, with what bounds the cost of each of its orders.
  struct Bounds {
    std::span<const LayerPass> passes;     ///< By arrangement.
    std::span<const LayerUpkeep> upkeeps;  ///< By order.
  };

  std::vector<LayerPass> passes_of(Layout layout, const MeshCandidates& mesh) {
    std::vector<LayerPass> passes;
    for (const Arrangement& arrangement : mesh.arrangements) {
      place(layout, mesh.placements[arrangement.placement]);
      layout.order = arrangement.order;
      passes.push_back(model_.layer_pass(layout));
    }
    return passes;
  }

  /// For all orders of all placements.
  const std::vector<LayerUpkeep>& upkeeps_of(Layout layout, const MeshCandidates& mesh) {
    auto& upkeeps = upkeeps_[{&mesh, layout.tp_sequence_parallel}];
    if (!upkeeps.empty()) return upkeeps;
    for (const Placement& placement : mesh.placements) {
      place(layout, placement);
      for (const AxisOrder& order : placement.orders) {
        layout.order = order;
        upkeeps.push_back(model_.layer_upkeep(layout));
      }
    }
    return upkeeps;
  }

  /// Returns whether any contender is fast enough to try recomputing more, which only adds time.
  bool try_mode(std::vector<Contender>& contenders, const MeshCandidates& mesh,
                SweepResult& result) {
    Bounds bounds;
    std::vector<LayerPass> passes;
    if (!options_.exhaustive) {
      bounds.passes = passes = passes_of(contenders.front().layout, mesh);
      const LayerPass best =
          std::reduce(passes.begin(), passes.end(), passes.front(),
                      [](const auto& one, const auto& other) { return least_of(one, other); });
      std::erase_if(contenders, [&](const Contender& each) {
        return !result.leaders.could_enter(model_.corrected(each.floor.of(best)).seconds, 0);
      });
      if (contenders.empty()) return false;
      bounds.upkeeps = upkeeps_of(contenders.front().layout, mesh);
    }
    for (const Placement& placement : mesh.placements) {
      for (Contender& contender : contenders) {
        try_placement(contender, placement, bounds, result);
        contender.number += std::ssize(placement.orders);
      }
      if (!options_.exhaustive) bounds.upkeeps = bounds.upkeeps.subspan(placement.orders.size());
    }
    return true;
  }

  void try_placement(Contender& contender, const Placement& placement, const Bounds& bounds,
                     SweepResult& result) {
    const Leaders& leaders = result.leaders;
    Layout& layout = contender.layout;
    std::optional<StageSummaries> stages;
    double bytes = 0;
    for (size_t i = 0; i < placement.orders.size(); ++i) {
      const bool prunes = !options_.exhaustive;
      const Floor floor = prunes ? model_.corrected(contender.floor.of(
                                       bounds.passes[placement.arrangements[i]], bounds.upkeeps[i]))
                                 : Floor{};
      if (prunes && !leaders.could_enter(floor.seconds, floor.bytes)) continue;
      place(layout, placement);
      if (prunes && !leaders.could_enter(layout, floor.seconds, floor.bytes)) continue;
      if (prunes && is_refused(placement, i, layout.tp_sequence_parallel, result)) continue;
      if (!stages) {
        stages = model_.summarize(layout);
        bytes = model_.reserved_bytes(*stages, layout);
      }
      if (prunes && !leaders.could_enter(layout, floor.seconds, bytes)) continue;
      layout.order = placement.orders[i];
      const double seconds = model_.step_seconds(*stages, layout);
      ++result.costed;
      if (leaders.could_enter(layout, seconds, bytes) &&
          !is_refused(placement, i, layout.tp_sequence_parallel, result) &&
          (!options_.faults_of || options_.faults_of(layout).empty())) {
        result.leaders.offer(layout, model_.cost(*stages, layout),
                             contender.number + static_cast<int64_t>(i));
      }
    }
  }

  /// Those rules look at groups, so one verdict serves a placement under all its batchings.
  bool is_refused(const Placement& placement, size_t order, bool splits_tokens,
                  SweepResult& result) {
    if (!options_.faults_of) return false;
    const auto [verdict, is_new] = verdicts_.try_emplace({&placement, order, splits_tokens});
    if (is_new) {
      Layout layout = placement.layout;
      layout.order = placement.orders[order];
      layout.tp_sequence_parallel = layout.tp_sequence_parallel && splits_tokens;
      verdict->second = options_.faults_of(layout);
    }
    if (result.refusal.empty()) result.refusal = verdict->second;
    return !verdict->second.empty();
  }

  CostModel model_;
  const Workload& workload_;
  const Candidates& candidates_;
  const SearchOptions& options_;
  std::map<std::pair<const MeshCandidates*, bool>, std::vector<LayerUpkeep>> upkeeps_;
  std::map<std::tuple<const Placement*, size_t, bool>, Diagnostics> verdicts_;
};

bool is_one_mesh(const Candidates& candidates) {
  const auto degrees = [](const MeshCandidates& mesh) {
    const Layout& layout = mesh.placements.front().layout;
    return std::tuple(layout.pp(), layout.cfg(), layout.sp(), layout.tp(), layout.ep);
  };
  return std::ranges::all_of(candidates.meshes, [&](const MeshCandidates& mesh) {
    return degrees(mesh) == degrees(candidates.meshes.front());
  });
}

/// Hands out the tasks of each wave. Kin have the same shardings, which a worker keeps. So it gets
/// the kin of its earlier tasks first, and then those that the fewest others have had.
class Dealer {
 public:
  void begin(std::span<const Task> wave) {
    for (const Task& task : wave) open_.push_back(&task);
  }

  /// Null at the end of the wave.
  const Task* next_for(const Worker& worker) {
    const std::scoped_lock lock(mutex_);
    if (open_.empty()) return nullptr;
    const auto nearest = std::ranges::min_element(open_, {}, [&](const Task* task) {
      const auto& keepers = keepers_[task->kin];
      return keepers.contains(&worker) ? 0 : keepers.size() + 1;
    });
    const Task* task = *nearest;
    open_.erase(nearest);
    keepers_[task->kin].insert(&worker);
    return task;
  }

 private:
  std::mutex mutex_;
  std::vector<const Task*> open_;
  std::map<size_t, std::set<const Worker*>> keepers_;  ///< By kin.
};

void run_wave(std::span<const Task> wave, std::deque<Worker>& workers, Dealer& dealer,
              SweepResult& all) {
  std::vector<SweepResult> results(wave.size(), {all.leaders});
  dealer.begin(wave);
  const auto work = [&](Worker& worker) {
    while (const Task* task = dealer.next_for(worker)) {
      worker.run(*task, results[task - wave.data()]);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(workers.size(), wave.size()); ++i) {
    helpers.push_back(std::async(std::launch::async, work, std::ref(workers[i])));
  }
  work(workers.front());
  for (std::future<void>& helper : helpers) helper.get();

  for (SweepResult& result : results) {
    all.leaders.merge(result.leaders);
    all.costed += result.costed;
    if (all.refusal.empty()) all.refusal = std::move(result.refusal);
  }
}

}  // namespace

double memory_budget(const Plan& plan) {
  const double free = available_memory(plan.cluster.value());
  const bool is_capped = plan.expect.max_memory && !plan.expect.ignores({"expect.max_memory"});
  return is_capped ? std::min(free, plan.expect.max_memory.value()) : free;
}

SweepResult sweep(const Plan& plan, const Candidates& candidates, const SearchOptions& options,
                  bool until_fit) {
  const std::vector<Task> tasks = tasks_of(candidates);
  const size_t threads =
      options.threads > 0 ? options.threads : std::thread::hardware_concurrency();
  std::deque<Worker> workers;
  while (workers.size() < std::min(std::max<size_t>(1, threads), tasks.size())) {
    workers.emplace_back(plan, candidates, options);
    workers.back().share_with(workers.front());
  }

  Dealer dealer;
  SweepResult all{{options.top, memory_budget(plan), is_one_mesh(candidates)}};
  for (size_t done = 0; done < tasks.size() && !options.stop.stop_requested();) {
    const size_t size = std::min(std::max(kFirstWave, done), tasks.size() - done);
    run_wave(std::span(tasks).subspan(done, size), workers, dealer, all);
    done += size;
    if (options.progress)
      options.progress(static_cast<double>(done) / static_cast<double>(tasks.size()));
    if (until_fit && all.leaders.has_fit()) break;
  }
  return all;
}

}  // namespace meshwright
