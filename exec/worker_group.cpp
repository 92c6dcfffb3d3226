#include "exec/worker_group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "exec/as_run.h"
#include "exec/engine.h"
#include "exec/interrupt.h"
#include "planner/base/quantity.h"
#include "planner/plan/write_plan.h"

namespace meshwright {
namespace {

/// After a fault, the time for the other ranks to run into it and say where they wait.
constexpr double kGrace = 0.7;
constexpr double kTick = 0.05;
constexpr double kProgressEvery = 0.5;

/// Adds each leaf of a YAML document under its dotted key.
void flatten(const std::string& document, Settings& settings) {
  std::vector<std::pair<std::string, YAML::Node>> pending{{"", YAML::Load(document)}};
  while (!pending.empty()) {
    const auto [key, node] = pending.back();
    pending.pop_back();
    if (!node.IsMap()) {
      settings.emplace(key, YAML::Dump(node));
      continue;
    }
    for (const auto& entry : node) {
      pending.emplace_back((key.empty() ? "" : key + ".") + entry.first.Scalar(), entry.second);
    }
  }
}

/// The first task key by key, so that a difference can be named; the others only as a hash.
Settings settings_of(const std::vector<Task>& tasks, bool on_cpu) {
  Settings settings{{"device", on_cpu ? "cpu" : "cuda"}};
  nlohmann::json flags = tasks.front();
  flags.erase("plan");
  flatten(to_line(flags), settings);
  flatten(tasks.front().plan, settings);
  std::string others;
  for (const Task& task : std::span(tasks).subspan(1)) others += task.plan;
  settings["which layouts follow"] = fmt::format("#{:x}", std::hash<std::string>{}(others));
  return settings;
}

}  // namespace

std::vector<Rank> whole_world(int64_t world_size) {
  std::vector<Rank> ranks(world_size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::string plan_for_ranks(const Plan& plan, const Layout& layout) {
  YAML::Node document = YAML::Load(complete_plan_text(plan, layout));
  document.remove("cluster");
  document.remove("measured");
  document["runtime"] = YAML::Load(runtime_keys(as_run(plan.runtime, kNewestCapability)).dump());
  // A rank needs none of the cluster's files, but its wiring may use the size of a node.
  if (plan.wiring.gpus_per_node != Wiring{}.gpus_per_node) {
    document["cluster"] = YAML::Load(fmt::format("{{gpu: cpu, gpus: {}, gpus_per_node: {}}}",
                                                 layout.world_size(), plan.wiring.gpus_per_node));
  }
  return YAML::Dump(document);
}

WorkerGroup::WorkerGroup(WorkerGroupOptions options)
    : options_(std::move(options)), launch_(find_launch()) {}

std::optional<int64_t> WorkerGroup::launched_size() const {
  return launch_ ? std::optional(launch_->world_size) : std::nullopt;
}

void WorkerGroup::take_share(std::span<const Rank> ranks) {
  if (launch_ && launch_->world_size != std::ssize(ranks)) {
    throw Failure(Diagnostic{
        .rule = "mesh.world_size",
        .key = "layout",
        .message = fmt::format("{} started {}, but this needs {}", launch_->launcher,
                               format_count(launch_->world_size, "process", "processes"),
                               format_count(std::ssize(ranks))),
        .help = "start one process for each rank of the layout, or just one for `--solo`"});
  }
  if (launch_) ranks = ranks.subspan(launch_->rank, 1);
  ranks_.assign(ranks.begin(), ranks.end());
}

void WorkerGroup::enlist(std::span<const Rank> ranks) {
  take_share(ranks);
  const Engine& loaded = engine();
  // Counting GPUs starts the driver, which a run on the CPU has no use for.
  const auto gpus = options_.device == "cpu" ? std::nullopt : loaded.cuda_devices();
  devices_.clear();
  for (int64_t i = 0; i < std::ssize(ranks_); ++i) {
    devices_.push_back(choose_device(options_.device, gpus, launch_ ? launch_->local_rank : i,
                                     launch_ && launch_->launcher == "srun"));
  }
  if (!on_cpu() && devices_.size() > 1 && devices_[0] == devices_[1]) {
    throw Failure(Diagnostic{
        .rule = "input.device",
        .message = fmt::format("{} cannot share {}: NCCL needs a GPU for each",
                               format_count(std::ssize(ranks_), "rank"), devices_.front()),
        .help = "use `--device cuda`, and pick the GPUs with CUDA_VISIBLE_DEVICES"});
  }
}

std::vector<Task> WorkerGroup::muster(const std::function<std::vector<Task>()>& prepare) {
  std::vector<Task> tasks;
  try {
    tasks = prepare();
  } catch (const Failure& failure) {
    refuse(failure);
  }
  agree(settings_of(tasks, on_cpu()));
  return tasks;
}

void WorkerGroup::refuse(const Failure& failure) {
  agree({{kRefusalKey, failure.what()}});
  throw Failure(failure.diagnostics());
}

void WorkerGroup::agree(const Settings& settings) try {
  defer_interrupts();
  if (!launch_) return;
  if (launch_->rank == 0) {
    announce(fmt::format("waiting for {} at {}:{}",
                         format_count(launch_->world_size, "process", "processes"), launch_->host,
                         launch_->port));
  }
  rendezvous_ = std::make_unique<Rendezvous>(*launch_, options_.timeout);
  const Diagnostics faults = rendezvous_->agree(settings);
  in_touch_ = true;
  throw_if_errors(faults);
} catch (const Failure& failure) {
  if (pending_interrupt() == 0) throw;
  Diagnostics faults = failure.diagnostics();
  faults.push_back(interruption({launch_.value().rank}));
  throw Failure(std::move(faults));
}

void WorkerGroup::announce(const std::string& line) const {
  if (speaks() && options_.show_progress) options_.show_progress(line);
}

int64_t WorkerGroup::ranks_here() {
  return rendezvous_ ? rendezvous_->ranks_here() : std::ssize(ranks_);
}

std::string WorkerGroup::share(const std::function<std::string()>& make) {
  return rendezvous_ ? rendezvous_->share(make) : make();
}

Assignment WorkerGroup::briefing(const Task& task) {
  Assignment common{.task = task, .ranks_here = ranks_here(), .timeout = options_.timeout};
  if (launch_) {
    common.host = launch_->host;
    common.port = launch_->port;
    common.prefix = rendezvous_->prefix();
  } else if (ranks_.size() > 1) {
    common.host = "127.0.0.1";
    own_store_ = engine().open_store({common.host, 0, /*serve=*/true, options_.timeout});
    common.port = own_store_->port();
  }
  return common;
}

std::vector<RankStatus> WorkerGroup::supervise(std::deque<RankProcess>& processes,
                                               int64_t timed_steps) {
  bool stalled = false;
  int64_t shown = 0;
  for (Clock::time_point last_shown; !std::ranges::all_of(processes, &RankProcess::is_done);) {
    listen(processes, kTick);
    const auto& steps = processes.front().steps();
    if (std::ssize(steps) > shown && seconds_since(last_shown) > kProgressEvery) {
      shown = std::ssize(steps);
      last_shown = Clock::now();
      announce(fmt::format("step {} of {}: {}", shown, timed_steps,
                           format_quantity(steps.back().total, Dimension::seconds)));
    }
    stalled = std::ranges::all_of(processes, [&](const RankProcess& process) {
      return seconds_since(process.last_progress()) > options_.timeout;
    });
    const bool faulty = std::ranges::any_of(processes, [](const RankProcess& process) {
      return process.state() != RankStatus::running && !process.is_done();
    });
    if (faulty || stalled || pending_interrupt() != 0 || (rendezvous_ && rendezvous_->alarmed())) {
      if (rendezvous_) rendezvous_->raise_alarm();
      for (const auto start = Clock::now(); seconds_since(start) < kGrace;) {
        listen(processes, kTick);
      }
      break;
    }
  }

  std::vector<RankStatus> statuses;
  for (const RankProcess& process : processes) {
    statuses.push_back(process.status());
    statuses.back().stalled = stalled;
    statuses.back().interrupted = pending_interrupt() != 0;
  }
  return statuses;
}

Outcome WorkerGroup::perform(const Task& task) {
  return perform([&](std::deque<RankProcess>& processes) {
    Assignment assignment = briefing(task);
    announce(fmt::format("starting {} on {}",
                         format_count(launched_size().value_or(std::ssize(ranks_)), "rank"),
                         on_cpu() ? "the CPU" : "CUDA"));
    for (size_t i = 0; i < ranks_.size(); ++i) {
      assignment.rank = ranks_[i];
      assignment.device = devices_[i];
      processes.emplace_back(assignment);
    }
    return supervise(processes, task.timed_steps);
  });
}

Outcome WorkerGroup::perform(
    const std::function<std::vector<RankStatus>(std::deque<RankProcess>&)>& run) try {
  std::deque<RankProcess> processes;
  std::vector<RankStatus> statuses = run(processes);
  if (rendezvous_) return rendezvous_->conclude(statuses.front());
  // All at once, since each may take seconds to give back its memory and its GPU.
  for (const RankProcess& process : processes) process.kill();
  Diagnostics faults = find_fault(statuses, options_.timeout);
  return {std::move(statuses), std::move(faults)};
} catch (const Failure& failure) {
  in_touch_ = false;
  return {{}, failure.diagnostics()};
}

}  // namespace meshwright
