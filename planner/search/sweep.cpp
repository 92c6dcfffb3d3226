#include "planner/search/sweep.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <thread>
#include <tuple>

#include "planner/search/memory_bound.h"
#include "planner/search/memory_budget.h"

// The candidates are cut into tasks that share their blocks, and the tasks run in waves. Each task
// of a wave starts from what the earlier waves found, and not from what its neighbours are finding.
// So even the count of costed layouts is the same on every run, with any number of threads.
namespace meshwright {
namespace {

constexpr size_t kFirstWave = 4;

/// One batching on its mesh. Its candidates are numbered from `first`.
struct WorkItem {
  const MeshCandidates* mesh;
  const Batching* batching;
  int64_t first;
};

struct Task {
  std::vector<WorkItem> work_items;
  size_t cache_key =
      0;  ///< The same for tasks that differ only in the size of their micro-batches.
};

/// Those that usually win come first, which lets the rest be pruned: few ranks on a sequence, and
/// small micro-batches.
std::vector<Task> tasks_of(const Candidates& candidates) {
  const auto cache_key_of = [](const Layout& layout) {
    return std::tuple(layout.ring(), layout.ulysses(), !layout.tp_sequence_parallel, layout.tp(),
                      layout.etp, layout.ep, layout.cfg(), layout.sp_mode);
  };
  using CacheKey = decltype(cache_key_of(Layout{}));
  std::map<CacheKey, size_t> cache_keys;
  std::map<std::pair<int64_t, CacheKey>, Task> by_blocks;
  int64_t first = 0;
  for (const MeshCandidates& mesh : candidates.meshes) {
    for (const Batching& batching : mesh.batchings) {
      const Layout& layout = batching.front();
      Task& task = by_blocks[{layout.sp() * layout.micro_batch_size, cache_key_of(layout)}];
      task.cache_key =
          cache_keys.try_emplace(cache_key_of(layout), cache_keys.size()).first->second;
      task.work_items.push_back({&mesh, &batching, first});
      first += std::ssize(batching) * mesh.orders() * std::ssize(candidates.recomputes);
    }
  }
  std::vector<Task> tasks;
  tasks.reserve(by_blocks.size());
  for (auto& [key, task] : by_blocks) tasks.push_back(std::move(task));
  return tasks;
}

/// The bound for a layout that recomputes at least that share of each chunk, from the passes of a
/// layer that does and of one that does not.
LayerPass blend(const LayerPass& plain, const LayerPass& full, double share) {
  LayerPass pass = least_of(plain, full);
  pass.backward += share * (full.backward - pass.backward);
  return pass;
}

class Worker {
 public:
  Worker(const Plan& plan, const SearchRules& rules, const MemoryBound& bound,
         const Candidates& candidates, const SearchOptions& options)
      : model_(recipe_of(plan), plan.cluster.value()),
        rules_(rules),
        bound_(bound),
        candidates_(candidates),
        options_(options),
        memory_budget_(plan),
        budget_(memory_budget_.most_allocated()),
        host_budget_(plan.cluster.value().node_memory()) {}

  void run(const Task& task, SweepResult& result) {
    for (const WorkItem& work_item : task.work_items) {
      if (options_.stop.stop_requested()) return;
      Bounds bounds;
      for (const RankMapping& mapping : work_item.mesh->mappings) {
        bounds.may_fit.push_back(may_fit(mapping, work_item.batching->front().micro_batch_size));
      }
      if (std::ranges::count(bounds.may_fit, true) == 0) continue;
      std::vector<Candidate> candidates;
      const int64_t orders = work_item.mesh->orders();
      for (int64_t number = work_item.first; const Layout& layout : *work_item.batching) {
        candidates.push_back({layout, model_.lower_bound(layout), number, candidates.size()});
        number += orders * std::ssize(candidates_.recomputes);
      }
      lacks_.assign(candidates.size() * work_item.mesh->mappings.size(), {});
      for (const RecomputeChoice& choice : candidates_.recomputes) {
        try_choice(choice, candidates, *work_item.mesh, bounds, result);
        if (candidates.empty()) break;
        for (Candidate& candidate : candidates) candidate.number += orders;
      }
    }
  }

  void share_with(const Worker& other) { model_.share_with(other.model_); }

 private:
  /// A layout of a batching. `number` is that of its first candidate with the current choice.
  struct Candidate {
    Layout layout;
    PipelineLowerBound lower_bound;
    int64_t number = 0;
    size_t index = 0;            ///< In its batching.
    bool is_fast_enough = true;  ///< With the current choice.
  };

  /// What a candidate lacks of room under one mapping, as far as earlier choices have found out.
  struct LackOfRoom {
    std::optional<double> plain, full;
  };

  /// What bounds the cost of each order of one mapping. An exhaustive search has no passes.
  struct Bounds {
    std::vector<bool> may_fit;                            ///< By mapping.
    std::vector<LayerPass> passes;                        ///< By arrangement.
    std::vector<LayerPass> plain_passes;                  ///< The same without recomputation.
    std::span<const LayerParameterWork> parameter_works;  ///< By order.
  };

  [[nodiscard]] bool may_fit(const RankMapping& mapping, int64_t micro_batch_size) const {
    return options_.exhaustive ||
           model_.corrected({0, bound_.least(mapping.layout, micro_batch_size)}).bytes <= budget_;
  }

  /// The rarer kinds of layer are not lowered again, since they take no less than in `plain`.
  std::vector<LayerPass> passes_of(Layout layout, const MeshCandidates& mesh,
                                   std::span<const LayerPass> plain) {
    std::vector<LayerPass> passes;
    for (const Arrangement& arrangement : mesh.arrangements) {
      set_mapping(layout, mesh.mappings[arrangement.mapping]);
      layout.order = arrangement.order;
      passes.push_back(model_.layer_pass(
          layout, plain.empty() ? std::nullopt : std::optional(plain[passes.size()].other)));
    }
    return passes;
  }

  /// For all orders of all mappings.
  const std::vector<LayerParameterWork>& parameter_works_of(Layout layout,
                                                            const MeshCandidates& mesh) {
    auto& parameter_works = parameter_works_[{&mesh, layout.tp_sequence_parallel}];
    if (!parameter_works.empty()) return parameter_works;
    for (const RankMapping& mapping : mesh.mappings) {
      set_mapping(layout, mapping);
      const bool is_needed = may_fit(mapping, 1);
      for (const AxisOrder& order : mapping.orders) {
        layout.order = order;
        parameter_works.push_back(is_needed ? model_.layer_parameter_work(layout)
                                            : LayerParameterWork{});
      }
    }
    return parameter_works;
  }

  /// Recomputing only adds time, unless it spares copies to the host. So a candidate that is too
  /// slow without it is erased.
  void try_choice(const RecomputeChoice& choice, std::vector<Candidate>& candidates,
                  const MeshCandidates& mesh, Bounds& bounds, SweepResult& result) {
    const bool prunes = !options_.exhaustive;
    for (Candidate& candidate : candidates) set_recompute(candidate.layout, choice);
    if (prunes && !choice.fits_share) {
      bounds.passes = passes_of(candidates.front().layout, mesh, bounds.plain_passes);
      const LayerPass best =
          std::reduce(bounds.passes.begin(), bounds.passes.end(), bounds.passes.front(),
                      [](const auto& one, const auto& other) { return least_of(one, other); });
      for (Candidate& each : candidates) {
        each.is_fast_enough =
            result.top_k.could_enter(model_.corrected(each.lower_bound.of(best)).seconds, 0);
      }
      if (choice.mode == Recompute::none && !choice.offloaded) {
        std::erase_if(candidates, [](const Candidate& each) { return !each.is_fast_enough; });
        bounds.plain_passes = bounds.passes;
      }
      if (std::ranges::none_of(candidates, &Candidate::is_fast_enough)) return;
    }
    if (prunes) bounds.parameter_works = parameter_works_of(candidates.front().layout, mesh);
    int64_t first = 0;
    for (size_t i = 0; i < mesh.mappings.size(); ++i) {
      const RankMapping& mapping = mesh.mappings[i];
      for (Candidate& candidate : candidates) {
        if (!bounds.may_fit[i]) break;
        LackOfRoom& lack = lacks_[candidate.index * mesh.mappings.size() + i];
        if (choice.fits_share) {
          try_least_share(candidate, mapping, bounds, lack, candidate.number + first, result);
        } else if (candidate.is_fast_enough) {
          const auto memory =
              try_mapping(candidate, mapping, bounds, candidate.number + first, result);
          if (!memory || choice.offloaded || !choice.layers.is_all()) continue;
          if (choice.mode == Recompute::none) lack.plain = memory_budget_.lack_of_room(*memory);
          if (choice.mode == Recompute::full) lack.full = memory_budget_.lack_of_room(*memory);
        }
      }
      first += std::ssize(mapping.orders);
      if (prunes) bounds.parameter_works = bounds.parameter_works.subspan(mapping.orders.size());
    }
  }

  /// Returns the candidate's memory, unless the bounds ruled out every order.
  std::optional<Reservation> try_mapping(Candidate& candidate, const RankMapping& mapping,
                                         const Bounds& bounds, int64_t number,
                                         SweepResult& result) {
    const TopK& top_k = result.top_k;
    Layout& layout = candidate.layout;
    std::optional<StageSummaries> stages;
    Reservation memory;
    for (size_t i = 0; i < mapping.orders.size(); ++i) {
      const bool prunes = !options_.exhaustive;
      const LowerBound lower_bound =
          prunes ? model_.corrected(candidate.lower_bound.of(bounds.passes[mapping.arrangements[i]],
                                                             bounds.parameter_works[i]))
                 : LowerBound{};
      if (prunes && !top_k.could_enter(lower_bound.seconds, lower_bound.bytes)) continue;
      set_mapping(layout, mapping);
      layout.order = mapping.orders[i];
      if (prunes && !top_k.could_enter(layout, lower_bound.seconds, lower_bound.bytes)) continue;
      if (prunes && is_refused(layout, mapping, i, result)) continue;
      if (!stages) {
        stages = model_.summarize(layout);
        memory = model_.reservation(*stages, layout);
      }
      const bool is_admitted = memory_budget_.excess(memory) <= 0;
      if (prunes && !(is_admitted && top_k.could_enter(layout, lower_bound.seconds, memory)))
        continue;
      if (prunes && model_.host_bytes(*stages, layout) > host_budget_) continue;
      const double seconds = model_.ranked_seconds(*stages, layout);
      ++result.costed;
      if (is_admitted && top_k.could_enter(layout, seconds, memory) &&
          is_kept(*stages, layout, mapping, i, result)) {
        result.top_k.offer(layout, model_.cost(*stages, layout), number + static_cast<int64_t>(i));
      }
    }
    return stages ? std::optional(memory) : std::nullopt;
  }

  double lack_of_room_with(Layout& layout, const RecomputeChoice& choice) {
    set_recompute(layout, choice);
    return memory_budget_.lack_of_room(model_.reservation(model_.summarize(layout), layout));
  }

  /// A layout that has room with `full` and not with `none` is also tried with `full` on the fewest
  /// layers that give it room. Memory falls almost in a line between the two, so the count is
  /// looked for from one below where that line meets the budget. Any other layout has no such
  /// candidate.
  void try_least_share(Candidate& candidate, const RankMapping& mapping, const Bounds& bounds,
                       const LackOfRoom& lack, int64_t number, SweepResult& result) {
    const bool prunes = !options_.exhaustive;
    if (!prunes) result.costed += std::ssize(mapping.orders);
    Layout& layout = candidate.layout;
    const int64_t most = std::ranges::max(layout.stage_layers);
    int64_t count = 1;
    const auto could_enter = [&](size_t i) {
      if (!prunes) return true;
      const size_t arrangement = mapping.arrangements[i];
      const LowerBound lower_bound = model_.corrected(candidate.lower_bound.of(
          blend(bounds.plain_passes[arrangement], bounds.passes[arrangement],
                static_cast<double>(count) / static_cast<double>(most)),
          bounds.parameter_works[i]));
      if (lower_bound.bytes > budget_ || !result.top_k.could_enter(lower_bound.seconds, budget_))
        return false;
      set_mapping(layout, mapping);
      set_recompute(layout, {Recompute::full, {}, layer_share(count, most)});
      return result.top_k.could_enter(layout, lower_bound.seconds, budget_);
    };
    const auto any_could_enter = [&] {
      return count < most &&
             std::ranges::any_of(std::views::iota(size_t{0}, mapping.orders.size()), could_enter);
    };
    if (!any_could_enter()) return;
    set_mapping(layout, mapping);
    const double plain = lack.plain ? *lack.plain : lack_of_room_with(layout, {});
    if (plain <= 0) return;
    const double full = lack.full ? *lack.full : lack_of_room_with(layout, {Recompute::full});
    if (full > 0) return;
    const double share = plain / (plain - full);
    count = std::max<int64_t>(1, static_cast<int64_t>(share * static_cast<double>(most)));
    for (;; ++count) {
      if (!any_could_enter()) return;
      const RecomputeChoice some{Recompute::full, {}, layer_share(count, most)};
      set_recompute(layout, some);
      if (recomputes_one_count(layout) && lack_of_room_with(layout, some) <= 0) break;
    }

    const StageSummaries stages = model_.summarize(layout);
    for (size_t i = 0; i < mapping.orders.size(); ++i) {
      if (!could_enter(i)) continue;
      layout.order = mapping.orders[i];
      if (prunes) ++result.costed;
      if (result.top_k.could_enter(layout, model_.ranked_seconds(stages, layout), budget_) &&
          is_kept(stages, layout, mapping, i, result)) {
        result.top_k.offer(layout, model_.cost(stages, layout), number + static_cast<int64_t>(i),
                           /*fills_budget=*/true);
      }
    }
  }

  bool is_kept(const StageSummaries& stages, const Layout& layout, const RankMapping& mapping,
               size_t order, SweepResult& result) {
    return model_.host_bytes(stages, layout) <= host_budget_ &&
           !is_refused(layout, mapping, order, result) &&
           (!options_.faults_of || options_.faults_of(layout).empty());
  }

  bool is_refused(const Layout& layout, const RankMapping& mapping, size_t order,
                  SweepResult& result) {
    return !rules_.allows(layout, RulePart::whole, &result.refusal) ||
           has_faults(mapping, order, layout.tp_sequence_parallel, result);
  }

  /// The rules of `faults_of` look at groups, so one verdict serves a mapping under all its
  /// batchings.
  bool has_faults(const RankMapping& mapping, size_t order, bool splits_tokens,
                  SweepResult& result) {
    if (!options_.faults_of) return false;
    const auto [verdict, is_new] = verdicts_.try_emplace({&mapping, order, splits_tokens});
    if (is_new) {
      Layout layout = mapping.layout;
      layout.order = mapping.orders[order];
      layout.tp_sequence_parallel = layout.tp_sequence_parallel && splits_tokens;
      verdict->second = options_.faults_of(layout);
    }
    if (result.refusal.empty()) result.refusal = verdict->second;
    return !verdict->second.empty();
  }

  CostModel model_;
  const SearchRules& rules_;
  const MemoryBound& bound_;
  const Candidates& candidates_;
  const SearchOptions& options_;
  MemoryBudget memory_budget_;
  double budget_;  ///< Allocated.
  double host_budget_;
  std::vector<LackOfRoom> lacks_;  ///< Of the current work item, by candidate and then by mapping.
  std::map<std::pair<const MeshCandidates*, bool>, std::vector<LayerParameterWork>>
      parameter_works_;
  std::map<std::tuple<const RankMapping*, size_t, bool>, Diagnostics> verdicts_;
};

bool is_one_mesh(const Candidates& candidates) {
  const auto degrees = [](const MeshCandidates& mesh) {
    const Layout& layout = mesh.mappings.front().layout;
    return std::tuple(layout.pp(), layout.cfg(), layout.sp(), layout.tp(), layout.ep);
  };
  return std::ranges::all_of(candidates.meshes, [&](const MeshCandidates& mesh) {
    return degrees(mesh) == degrees(candidates.meshes.front());
  });
}

/// Hands out the tasks of each wave. Tasks of one cache key have the same shardings, which a worker
/// keeps. So it gets the keys of its earlier tasks first, and then those that the fewest others
/// have had.
class WorkQueue {
 public:
  void begin(std::span<const Task> wave) {
    for (const Task& task : wave) {
      open_.push_back(&task);
      keepers_.resize(std::max(keepers_.size(), task.cache_key + 1));
    }
  }

  /// Null at the end of the wave.
  const Task* next_for(const Worker& worker) {
    const std::scoped_lock lock(mutex_);
    if (open_.empty()) return nullptr;
    auto nearest = std::ranges::find_if(
        open_, [&](const Task* task) { return keepers_[task->cache_key].contains(&worker); });
    if (nearest == open_.end()) {
      nearest = std::ranges::min_element(
          open_, {}, [&](const Task* task) { return keepers_[task->cache_key].size(); });
    }
    const Task* task = *nearest;
    open_.erase(nearest);
    keepers_[task->cache_key].insert(&worker);
    return task;
  }

 private:
  std::mutex mutex_;
  std::vector<const Task*> open_;
  std::vector<std::set<const Worker*>> keepers_;  ///< By cache key.
};

/// `tell_done` is called on this thread, with how many of the wave's tasks are.
void run_wave(std::span<const Task> wave, std::deque<Worker>& workers, WorkQueue& work_queue,
              SweepResult& all, const std::function<void(size_t)>& tell_done) {
  std::vector<SweepResult> results(wave.size(), {all.top_k});
  work_queue.begin(wave);
  std::atomic<size_t> done = 0;
  const auto work = [&](Worker& worker) {
    while (const Task* task = work_queue.next_for(worker)) {
      worker.run(*task, results[task - wave.data()]);
      ++done;
      if (&worker == &workers.front()) tell_done(done);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(workers.size(), wave.size()); ++i) {
    helpers.push_back(std::async(std::launch::async, work, std::ref(workers[i])));
  }
  work(workers.front());
  for (std::future<void>& helper : helpers) helper.get();

  for (SweepResult& result : results) {
    all.top_k.merge(result.top_k);
    all.costed += result.costed;
    if (all.refusal.empty()) all.refusal = std::move(result.refusal);
  }
}

}  // namespace

SweepResult sweep(const Plan& plan, const Candidates& candidates, const SearchOptions& options) {
  const SearchRules rules(plan);
  const MemoryBound bound(plan, candidates.recomputes);
  const std::vector<Task> tasks = tasks_of(candidates);
  const size_t threads =
      options.threads > 0 ? options.threads : std::thread::hardware_concurrency();
  std::deque<Worker> workers;
  while (workers.size() < std::min(std::max<size_t>(1, threads), tasks.size())) {
    workers.emplace_back(plan, rules, bound, candidates, options);
    workers.back().share_with(workers.front());
  }

  WorkQueue work_queue;
  SweepResult all{{options.top, MemoryBudget(plan).most_allocated(), is_one_mesh(candidates)}};
  for (size_t done = 0; done < tasks.size() && !options.stop.stop_requested();) {
    const size_t size = std::min(std::max(kFirstWave, done), tasks.size() - done);
    run_wave(std::span(tasks).subspan(done, size), workers, work_queue, all,
             [&](size_t more) { report_progress(options, done + more, tasks.size()); });
    done += size;
  }
  return all;
}

void report_progress(const SearchOptions& options, size_t done, size_t all) {
  if (options.progress) options.progress(static_cast<double>(done) / static_cast<double>(all));
}

}  // namespace meshwright
