#include <algorithm>
#include <csignal>
#include <set>
#include <sstream>
#include <thread>
#include <tuple>

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec/interrupt.h"
#include "exec/script/listener.h"
#include "exec/script/scratch.h"
#include "exec/script/start.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {

/// A rank's first bytes: the token, its rank and the world size, padded with spaces.
constexpr size_t kGreetingBytes = 64;
constexpr double kLauncherEndsIn = 5;

/// The shell that runs the launch script, and all that it starts.
class LaunchShell {
 public:
  explicit LaunchShell(const ProcessCommand& command) {
    // Its orphans become this process's children, which can be waited for.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_ = spawn(command, -1);
  }
  LaunchShell(const LaunchShell&) = delete;
  LaunchShell& operator=(const LaunchShell&) = delete;

  /// Once its ranks have left, a launcher ends by itself and without a word.
  ~LaunchShell() {
    halt();
    if (has_ranks && has_ended_within(kLauncherEndsIn)) return;
    for (const int signal : {SIGTERM, SIGKILL}) {
      if (has_ended_within(0)) return;
      kill(-pid_, signal);
      std::ignore = has_ended_within(kLauncherEndsIn);
    }
  }

  /// So that it does not go on to what follows the training.
  void halt() const {
    if (pid_ > 0 && !ending_) kill(pid_, SIGKILL);
  }

  /// How the shell has ended, if it has.
  std::optional<std::string> ending() {
    if (pid_ < 0) return "no process to run in";
    if (int code = 0; !ending_ && waitpid(pid_, &code, WNOHANG) > 0)
      ending_ = describe_ending(code);
    return ending_;
  }

  bool has_ranks = false;

 private:
  [[nodiscard]] bool has_ended_within(double seconds) const {
    for (const auto start = Clock::now(); pid_ > 0;) {
      const pid_t ended = waitpid(-pid_, nullptr, WNOHANG);
      if (ended < 0) break;
      if (ended > 0) continue;
      if (seconds_since(start) >= seconds) return false;
      std::this_thread::sleep_for(Seconds(0.02));
    }
    return true;
  }

  pid_t pid_;
  std::optional<std::string> ending_;
};

struct Greeting {
  Rank rank = -1;
  int64_t world_size = 0;
};

/// Nothing for a stranger.
std::optional<Greeting> read_greeting(int connection, const std::string& token) {
  const timeval patience{2, 0};
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  std::string bytes(kGreetingBytes, ' ');
  if (recv(connection, bytes.data(), bytes.size(), MSG_WAITALL) != std::ssize(bytes)) return {};
  std::string given;
  Greeting greeting;
  std::istringstream(bytes) >> given >> greeting.rank >> greeting.world_size;
  return given == token ? std::optional(greeting) : std::nullopt;
}

[[noreturn]] void report_absent(const std::set<Rank>& joined, int64_t world_size,
                                const std::string& why) {
  std::vector<Rank> absent = whole_world(world_size);
  std::erase_if(absent, [&](Rank rank) { return joined.contains(rank); });
  throw Failure(Diagnostic{
      .rule = "device.rank_missing",
      .message = fmt::format("{} made no process group {}", format_ranks(absent), why),
      .help = "look above for the script's own errors; if it only starts slowly, raise `--timeout`",
      .ranks = absent});
}

/// Until all have joined, or one of them has a fault.
void await_ranks(const Listener& listener, const std::string& token, int64_t world_size,
                 double timeout, LaunchShell& shell, std::deque<RankProcess>& processes) {
  std::set<Rank> joined;
  for (auto news = Clock::now(); std::ssize(joined) < world_size;) {
    // Asked first, since a rank that connects is accepted at once.
    const std::optional<std::string> ending = shell.ending();
    if (const int connection = listener.accept(); connection >= 0) {
      const std::optional<Greeting> greeting = read_greeting(connection, token);
      if (!greeting || !joined.insert(greeting->rank).second) {
        close(connection);
        continue;
      }
      processes.emplace_back(greeting->rank, connection);
      shell.has_ranks = true;
      news = Clock::now();
      if (greeting->world_size == world_size) continue;
      throw Failure(Diagnostic{
          .rule = "mesh.world_size",
          .key = "layout",
          .message =
              fmt::format("the script started {}, but the layout has {}",
                          format_count(greeting->world_size, "rank"), format_count(world_size)),
          .help = "give the plan the GPUs that the script uses, as in `--set cluster.gpus=8`"});
    }
    listen(processes, 0.05);
    if (pending_interrupt() != 0) throw Failure(interruption(whole_world(world_size)));
    if (std::ranges::count(processes, RankStatus::running, &RankProcess::state) <
        std::ssize(processes)) {
      return;
    }
    if (ending) report_absent(joined, world_size, "before the script ended with " + *ending);
    if (seconds_since(news) > timeout) {
      report_absent(joined, world_size, "in " + format_quantity(timeout, Dimension::seconds));
    }
  }
}

/// Once a rank has ended, its launcher kills the others.
void excuse_later_deaths(const std::deque<RankProcess>& processes,
                         std::vector<RankStatus>& statuses) {
  auto first = Clock::time_point::max();
  for (const RankProcess& process : processes) {
    if (process.state() != RankStatus::running && process.state() != RankStatus::finished &&
        process.state() != RankStatus::lost_peer) {
      first = std::min(first, process.last_progress());
    }
  }
  for (size_t i = 0; i < statuses.size(); ++i) {
    if (statuses[i].state == RankStatus::died && processes[i].last_progress() > first) {
      statuses[i].state = RankStatus::lost_peer;
    }
  }
}

void allow_a_connection_for_each_rank() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

Outcome start_launcher(const Trial& trial, const TrialOptions& options, WorkerGroup& worker_group) {
  // These outlive the ranks' connections.
  std::optional<Scratch> scratch;
  std::optional<LaunchShell> shell;
  return worker_group.perform([&](std::deque<RankProcess>& processes) {
    const bool has_other_nodes = process_environment("SLURM_JOB_NUM_NODES").value_or("1") != "1";
    allow_a_connection_for_each_rank();
    const Listener listener(!has_other_nodes);
    const std::string token = random_token();
    scratch.emplace(trial, options, has_other_nodes, random_token());

    std::vector<std::string> words = trial.script.words;
    words.insert(words.begin(), "bash");
    ProcessCommand command =
        scratch->command(words, {{"steps", options.steps},
                                 {"host", has_other_nodes ? host_name() : "127.0.0.1"},
                                 {"port", listener.port()},
                                 {"token", token}});
    if (worker_group.options().device == "cpu") command.variables["CUDA_VISIBLE_DEVICES"] = "";
    worker_group.announce("starting the launch script");
    shell.emplace(command);

    std::vector<RankStatus> statuses;
    try {
      await_ranks(listener, token, trial.layout.world_size(), worker_group.options().timeout,
                  *shell, processes);
      statuses = worker_group.supervise(processes, options.steps);
    } catch (const Failure&) {
      shell->halt();
      throw;
    }
    shell->halt();
    excuse_later_deaths(processes, statuses);
    std::ranges::sort(statuses, {}, &RankStatus::rank);
    statuses.front().result.written = scratch->written();
    return statuses;
  });
}

}  // namespace meshwright
