#include "sim/local/runtime/simulate.h"

#include <chrono>
#include <deque>
#include <stdexcept>

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include "planner/lower/generation.h"
#include "sim/local/runtime/interpreter.h"
#include "sim/local/runtime/local_world.h"
#include "sim/local/runtime/oracle.h"

namespace meshwright {
namespace {

/// Returns the seconds that a step took, without the making of the weights.
double step_all_ranks(const Program& program, const Job& job, const Optimizer& optimizer,
                      std::vector<Readings>& readings) {
  const auto cohorts = cohorts_of(program);
  LocalWorld world(program.mesh, cohorts);
  std::deque<Interpreter> interpreters;
  for (size_t i = 0; i < cohorts.size(); ++i) {
    interpreters.emplace_back(program, job, cohorts[i], world.communicator(i),
                              InterpreterOptions{.optimizer = optimizer, .probing = true});
  }

  const auto start = std::chrono::steady_clock::now();
  for (int64_t step = 0; step < checked_steps(job.workload); ++step) {
    for (bool moved = true; moved;) {
      moved = false;
      for (Interpreter& interpreter : interpreters) moved = interpreter.advance() || moved;
    }
    for (Interpreter& interpreter : interpreters) {
      if (!interpreter.step_is_done()) {
        throw std::logic_error("the simulation is stuck at " + describe(interpreter.current()));
      }
      interpreter.begin_next_step();
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  for (Interpreter& interpreter : interpreters) readings.push_back(interpreter.take_readings());
  return elapsed.count() / static_cast<double>(checked_steps(job.workload));
}

}  // namespace

Simulation simulate(const Program& program, const Job& job) {
  // The tensors are too small for threads to pay, and one thread sums in one order.
  const auto restore =
      c10::make_scope_exit([threads = at::get_num_threads()] { at::set_num_threads(threads); });
  at::set_num_threads(1);

  const Job whole = as_whole_pass(job);
  const Reference reference = run_oracle(whole);
  std::vector<Readings> readings;
  const double seconds = step_all_ranks(program, whole, {.max_norm = reference.max_norm}, readings);
  return {judge(program, whole, readings, reference), seconds};
}

}  // namespace meshwright
