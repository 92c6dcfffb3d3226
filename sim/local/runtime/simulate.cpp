#include "sim/local/runtime/simulate.h"

#include <chrono>
#include <cstdlib>
#include <memory>
#include <stdexcept>

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>
#include <malloc.h>
#include <sys/mman.h>

#include "planner/lower/generation.h"
#include "sim/local/runtime/interpreter.h"
#include "sim/local/runtime/local_world.h"
#include "sim/local/runtime/oracle.h"
#include "sim/local/runtime/parallel.h"
#include "sim/local/twin.h"

namespace meshwright {
namespace {

/// Below this, threads cost more to start than they save.
constexpr double kLeastSecondsForThreads = 0.5;

/// Page faults would take a quarter of a small step. So glibc is told to keep what tensors free,
/// and the kernel to map the heap's next part in huge pages.
void keep_heap_mapped() {
  constexpr int kLargestOnHeap = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestOnHeap);
  mallopt(M_TRIM_THRESHOLD, 8 * kLargestOnHeap);
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kBytes = kLargestOnHeap - 2 * kHugePage;
  const std::unique_ptr<void, decltype(&std::free)> next(std::aligned_alloc(kHugePage, kBytes),
                                                         &std::free);
  madvise(next.get(), kBytes, MADV_HUGEPAGE);
}

/// Cuts large cohorts until there is work for several cores. How they are cut must not depend on
/// the machine, or the bits of a result could.
std::vector<std::vector<Rank>> in_pieces(const std::vector<std::vector<Rank>>& cohorts) {
  constexpr size_t kWanted = 8;
  constexpr size_t kLeastRanks = 128;
  std::vector<std::vector<Rank>> pieces;
  for (const std::vector<Rank>& ranks : cohorts) {
    const size_t count =
        std::max<size_t>(1, std::min(kWanted / cohorts.size(), ranks.size() / kLeastRanks));
    const auto end_of = [&](size_t piece) {
      return ranks.begin() + static_cast<ptrdiff_t>(piece * ranks.size() / count);
    };
    for (size_t piece = 0; piece < count; ++piece)
      pieces.emplace_back(end_of(piece), end_of(piece + 1));
  }
  return pieces;
}

/// Returns the seconds that a step took, without the making of the weights.
double step_all_ranks(const Program& program, const Job& job, const Optimizer& optimizer,
                      size_t threads, std::vector<Readings>& readings) {
  const auto cohorts = in_pieces(cohorts_of(program));
  LocalWorld world(program.mesh, cohorts);
  std::vector<std::unique_ptr<Interpreter>> all(cohorts.size());
  for_each_index(all.size(), threads, [&](size_t i) {
    all[i] =
        std::make_unique<Interpreter>(program, job, cohorts[i], world.communicator(i),
                                      InterpreterOptions{.optimizer = optimizer, .probing = true});
  });

  const auto start = std::chrono::steady_clock::now();
  for (int64_t step = 0; step < checked_steps(job.workload); ++step) {
    for (std::atomic<bool> moved = true; moved.exchange(false);) {
      for_each_index(all.size(), threads, [&](size_t i) {
        if (all[i]->advance()) moved = true;
      });
    }
    for (const auto& interpreter : all) {
      if (!interpreter->step_is_done()) {
        throw std::logic_error("the simulation is stuck at " + describe(interpreter->current()));
      }
      interpreter->begin_next_step();
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  for (const auto& interpreter : all) readings.push_back(interpreter->take_readings());
  return elapsed.count() / static_cast<double>(checked_steps(job.workload));
}

}  // namespace

Simulation simulate(const Program& program, const Job& job) {
  keep_heap_mapped();

  // Threads share out cohorts and batches. Each op runs on one, and so sums in one order.
  const int cores = at::get_num_threads();
  const auto restore = c10::make_scope_exit([cores] { at::set_num_threads(cores); });
  at::set_num_threads(1);
  const size_t threads = simulation_seconds(job) < kLeastSecondsForThreads ? 1 : cores;

  const Job whole = as_whole_pass(job);
  const Reference reference = run_oracle(whole, threads);
  std::vector<Readings> readings;
  const double seconds =
      step_all_ranks(program, whole, {.max_norm = reference.max_norm}, threads, readings);
  return {judge(program, whole, readings, reference), seconds};
}

}  // namespace meshwright
