#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <sys/socket.h>

#include "exec/as_run.h"
#include "exec/clock.h"
#include "exec/launch.h"
#include "exec/rank/c10d_store.h"
#include "exec/rank/process_groups.h"
#include "exec/rank/solo.h"
#include "exec/rank/worker.h"
#include "planner/lower/lower.h"
#include "planner/plan/resolve.h"
#include "sim/local/twin.h"

// One rank of one task. Only a supervisor starts it; exec/protocol.h has what they say.
namespace meshwright {
namespace {

constexpr Seconds kBeatEvery{0.2};

void say(const nlohmann::json& message) {
  static std::mutex mutex;
  const std::string line = to_line(message);
  const std::scoped_lock lock(mutex);
  send(kChannelFd, line.data(), line.size(), MSG_NOSIGNAL);
}

/// The process never unwinds: a backend's destructor would wait for peers that may be dead. Nor
/// does it leave before its supervisor hangs up, since a peer may still be reading from it.
[[noreturn]] void end_with(const nlohmann::json& message) {
  say(message);
  char byte = 0;
  recv(kChannelFd, &byte, 1, 0);
  std::_Exit(0);
}

/// Call it in a `catch` block.
[[noreturn]] void end_with_fault() {
  const auto end = [](RankStatus::State state, std::string_view error) {
    end_with({{"fault", state}, {"error", error.substr(0, error.find('\n'))}});
  };
  try {
    throw;
  } catch (const LostPeer& error) {
    end(RankStatus::lost_peer, error.what());
  } catch (const c10::DistError& error) {
    end(RankStatus::lost_peer, error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    end(RankStatus::out_of_memory, "the host refused an allocation");
  } catch (const c10::OutOfMemoryError& error) {
    end(RankStatus::out_of_memory, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    end(RankStatus::threw, error.what_without_backtrace());
  } catch (const std::exception& error) {
    end(RankStatus::threw, error.what());
  }
  std::abort();
}

void keep_beating(Stopwatch& stopwatch) try {
  for (;; std::this_thread::sleep_for(kBeatEvery)) say({{"beat", stopwatch.beat()}});
} catch (const std::exception&) {
  end_with_fault();
}

void keep_watching(ProcessGroups& groups) try {
  for (;; std::this_thread::sleep_for(kBeatEvery)) groups.throw_if_failed();
} catch (const std::exception&) {
  end_with_fault();
}

void set_up_process(const Assignment& assignment) {
  if (is_loopback(assignment.host)) {
    setenv("GLOO_SOCKET_IFNAME", "lo", /*replace=*/1);
    setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/1);
  }
  if (assignment.task.loads_eagerly) setenv("CUDA_MODULE_LOADING", "EAGER", /*replace=*/0);
  if (!process_environment("OMP_NUM_THREADS")) {
    at::set_num_threads(
        std::max(1, at::get_num_threads() / static_cast<int>(assignment.ranks_here)));
  }
}

RankResult benchmark(Worker& worker, const Task& task, const Layout& layout, DType dtype) {
  if (task.kind == Task::ulysses)
    return {.ulysses_seconds = time_ulysses(worker, layout, task.shape)};
  const c10::InferenceMode no_autograd;
  Profile profile{worker.platform.name(), worker.mesh.world_size(), dtype};
  if (task.kind == Task::calibration) time_kernels(worker, profile);
  profile.collectives = time_collectives(worker, task.sweep, dtype);
  return {.profile = worker.rank == 0 ? profile : Profile{}};
}

[[noreturn]] void perform(const Assignment& assignment) {
  const Task& task = assignment.task;
  set_up_process(assignment);
  const auto platform = platform_for(c10::Device(assignment.device));
  Stopwatch stopwatch(*platform);
  std::thread(keep_beating, std::ref(stopwatch)).detach();

  // These two are outside the `try`, so that a fault does not destroy them.
  std::optional<C10dStore> store;
  std::unique_ptr<Communicator> communicator = std::make_unique<SoloCommunicator>();
  try {
    const Plan plan = parse_plan(task.plan);
    std::optional<Job> job;
    std::optional<Program> program;
    if (task.kind == Task::steps) {
      job = task.twin ? twin_of(resolve_job(plan)) : resolve_job(plan);
      job->runtime = as_run(*job, platform->capability());
      program = lower(*job);
    }
    Diagnostics none;
    const Layout layout = job ? job->layout : resolve_layout(plan.layout, {}, {}, none).value();
    const Mesh mesh = program ? program->mesh : Mesh(layout);
    if (!task.solo && mesh.world_size() > 1) {
      const double patience = patience_for(assignment.timeout);
      store.emplace(StoreAddress{assignment.host, assignment.port, false, patience},
                    assignment.prefix);
      auto groups = std::make_unique<ProcessGroups>(store->store(), mesh, assignment.rank,
                                                    as_milliseconds(patience));
      std::thread(keep_watching, std::ref(*groups)).detach();
      communicator = std::move(groups);
    }
    Worker worker{assignment.rank, mesh,      *platform,
                  *communicator,   stopwatch, store ? &*store : nullptr};
    const auto report = [](const StepSample& sample) { say({{"step", sample}}); };
    RankResult result = program ? run_steps(worker, *program, job.value(), task, report)
                                : benchmark(worker, task, layout, plan.workload.dtype);
    barrier(worker);
    result.device = assignment.device;
    result.device_name = platform->name();
    result.capability = platform->capability();
    result.threads = at::get_num_threads();
    end_with({{"result", result}});
  } catch (const std::exception&) {
    end_with_fault();
  }
}

}  // namespace
}  // namespace meshwright

int main() try {
  std::FILE* channel = fdopen(meshwright::kChannelFd, "r");
  if (channel == nullptr) {
    std::fputs("This program is started by `meshwright run`.\n", stderr);
    return 2;
  }
  char* line = nullptr;
  size_t capacity = 0;
  if (getline(&line, &capacity, channel) < 0) return 1;
  try {
    meshwright::perform(nlohmann::json::parse(line));
  } catch (const std::exception&) {
    meshwright::end_with_fault();
  }
} catch (const std::exception&) {
  return 1;  // Not even the fault could be told, so the supervisor reports a rank that died.
}
