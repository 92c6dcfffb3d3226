#include <fmt/format.h>

#include "exec/script/listener.h"
#include "exec/script/scratch.h"
#include "exec/script/start.h"
#include "planner/base/integers.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {

struct Place {
  Rank rank;
  int64_t local_rank;
  int64_t ranks_here;
  int64_t world_size;
  std::string host;
  std::string port;
};

/// Those of torchrun, by which libraries also tell that they are not to start ranks themselves.
std::map<std::string, std::string> torchrun_variables(const Place& place) {
  const auto text = [](int64_t number) { return fmt::to_string(number); };
  std::map<std::string, std::string> variables{
      {"RANK", text(place.rank)},
      {"WORLD_SIZE", text(place.world_size)},
      {"LOCAL_RANK", text(place.local_rank)},
      {"LOCAL_WORLD_SIZE", text(place.ranks_here)},
      {"GROUP_RANK", text(place.rank / place.ranks_here)},
      {"GROUP_WORLD_SIZE", text(ceil_div(place.world_size, place.ranks_here))},
      {"ROLE_RANK", text(place.rank)},
      {"ROLE_WORLD_SIZE", text(place.world_size)},
      {"ROLE_NAME", "default"},
      {"MASTER_ADDR", place.host},
      {"MASTER_PORT", place.port},
      {"TORCHELASTIC_RUN_ID", "meshwright"},
      {"TORCHELASTIC_RESTART_COUNT", "0"},
      {"TORCHELASTIC_MAX_RESTARTS", "0"},
      // The script's own store would listen on all interfaces, so script/python then serves one.
      {"TORCHELASTIC_USE_AGENT_STORE", is_loopback(place.host) ? "True" : "False"}};
  if (is_loopback(place.host)) {
    variables.insert({{"GLOO_SOCKET_IFNAME", "lo"}, {"NCCL_SOCKET_IFNAME", "lo"}});
  }
  if (place.ranks_here > 1 && !process_environment("OMP_NUM_THREADS")) {
    variables["OMP_NUM_THREADS"] = "1";
  }
  return variables;
}

}  // namespace

Outcome start_ranks(const Trial& trial, const TrialOptions& options, WorkerGroup& worker_group) {
  // It outlives the processes.
  std::optional<Scratch> scratch;
  return worker_group.perform([&](std::deque<RankProcess>& processes) {
    const std::optional<Launch>& launch = worker_group.launch();
    Place place{.ranks_here = worker_group.ranks_here(),
                .world_size = trial.layout.world_size(),
                .host = launch ? launch->host : "127.0.0.1"};
    const std::string shared = worker_group.share([&] {
      return fmt::format("{} {}", Listener(is_loopback(place.host)).port(), random_token());
    });
    place.port = shared.substr(0, shared.find(' '));
    scratch.emplace(trial, options, place.ranks_here < place.world_size,
                    shared.substr(place.port.size() + 1));

    worker_group.announce(fmt::format("starting {}", format_count(place.world_size, "rank")));
    std::vector<std::string> words = trial.script.words;
    if (words.front() == "--module") words.front() = "-m";
    words.insert(words.begin(), trial.script.python);
    for (const Rank rank : worker_group.ranks()) {
      place.rank = rank;
      place.local_rank = launch ? launch->local_rank : rank;
      ProcessCommand command =
          scratch->command(words, {{"steps", options.steps},
                                   {"channel", kChannelFd},
                                   {"serves_store", rank == 0 && is_loopback(place.host)}});
      command.variables.merge(torchrun_variables(place));
      if (worker_group.options().device == "cpu") command.variables["CUDA_VISIBLE_DEVICES"] = "";
      processes.emplace_back(rank, command);
    }
    std::vector<RankStatus> statuses = worker_group.supervise(processes, options.steps);
    if (!launch || launch->local_rank == 0) statuses.front().result.written = scratch->written();
    return statuses;
  });
}

}  // namespace meshwright
