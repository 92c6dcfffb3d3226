#include "sim/record/fork_server.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "planner/base/files.h"
#include "planner/base/spelling.h"
#include "sim/record/isolation.h"

namespace meshwright {
namespace {

// As __main__.py numbers them.
constexpr int kControlDescriptor = 3;
constexpr int kLifelineDescriptor = 4;

[[noreturn]] void refuse_interpreter(const Script& script, std::string_view why) {
  throw Failure(Diagnostic{
      .rule = "input.python",
      .message = fmt::format("the interpreter {} {}", quote(script.python), why),
      .help =
          "name the Python that runs your job with `--python`; it needs PyTorch 2.11 or newer"});
}

std::filesystem::path make_scratch() {
  std::string name = std::filesystem::temp_directory_path() / "meshwright-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Failure(
        Diagnostic{.rule = "input.file",
                   .message = fmt::format("cannot make {}: {}", quote(name), std::strerror(errno)),
                   .help = "set TMPDIR to a folder that you can write to"});
  }
  return std::filesystem::canonical(name);
}

std::vector<std::string> environment_of(const Script& script,
                                        const std::filesystem::path& scratch) {
  std::map<std::string, std::string> variables = isolated_environment(scratch, script.uses_network);
  // For the watchdog to give to its child.
  auto preload = variables.extract("LD_PRELOAD");
  preload.key() = "MESHWRIGHT_PRELOAD";
  variables.insert(std::move(preload));
  // A real GPU's context would not survive the fork.
  variables.insert(
      {{"CUDA_VISIBLE_DEVICES", ""}, {"HIP_VISIBLE_DEVICES", ""}, {"OMP_NUM_THREADS", "1"}});
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    // Inside an allocation these would tell a library that it is one of the allocation's tasks.
    if (name.starts_with("SLURM_") || name.size() == text.size()) continue;
    variables.emplace(name, text.substr(name.size() + 1));
  }
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> as_argv(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// In a session of its own, so that only the lifeline ends it, and Ctrl-C prints no traceback.
pid_t spawn_watchdog(const Script& script, const std::filesystem::path& scratch,
                     const LocalSocket& control, const LocalSocket& lifeline) {
  const auto program = library_folder() / "meshwright-recorder/meshwright_recorder/__main__.py";
  std::vector<std::string> words{script.python, program, scratch};
  std::vector<std::string> environment = environment_of(script, scratch);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // By way of a number above both, as either may now have the other's.
  const int spare =
      std::max({control.descriptor(), lifeline.descriptor(), kLifelineDescriptor}) + 1;
  posix_spawn_file_actions_adddup2(&actions, lifeline.descriptor(), spare);
  posix_spawn_file_actions_adddup2(&actions, control.descriptor(), spare + 1);
  posix_spawn_file_actions_adddup2(&actions, spare, kLifelineDescriptor);
  posix_spawn_file_actions_adddup2(&actions, spare + 1, kControlDescriptor);
  posix_spawn_file_actions_addclose(&actions, spare);
  posix_spawn_file_actions_addclose(&actions, spare + 1);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, script.python.c_str(), &actions, &attributes,
                                 as_argv(words).data(), as_argv(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) refuse_interpreter(script, fmt::format("cannot start: {}", std::strerror(error)));
  return pid;
}

}  // namespace

ForkServer::ForkServer(const Script& script, const std::string& recorder,
                       const nlohmann::json& settings)
    : script_(script), scratch_(make_scratch()) {
  try {
    {
      auto [control, their_control] = LocalSocket::pair();
      auto [lifeline, their_lifeline] = LocalSocket::pair();
      watchdog_ = spawn_watchdog(script, scratch_, their_control, their_lifeline);
      control_ = std::move(control);
      lifeline_ = std::move(lifeline);
    }
    control_.write({{"words", script.words}, {"recorder", recorder}, {"settings", settings}});
    if (const std::string fault = answer().at("fault"); !fault.empty()) {
      refuse_interpreter(script, fault);
    }
  } catch (...) {
    shut_down();
    throw;
  }
}

ForkServer::~ForkServer() { shut_down(); }

void ForkServer::shut_down() {
  lifeline_ = {};
  control_ = {};
  while (watchdog_ > 0 && waitpid(watchdog_, nullptr, 0) < 0 && errno == EINTR) {
  }
  discard_changes(scratch_);
  std::error_code is_gone;
  std::filesystem::remove_all(scratch_, is_gone);
}

nlohmann::json ForkServer::answer() {
  auto frame = control_.read();
  if (!frame) refuse_interpreter(script_, "ended without an answer; its output is above");
  return std::move(frame->head);
}

std::vector<ForkedRank> ForkServer::fork_ranks(const nlohmann::json& order) {
  if (std::exchange(has_run_, true)) discard_changes(scratch_);
  control_.write(order);
  std::vector<ForkedRank> ranks;
  for (const Rank rank : order.at("ranks")) {
    auto [ours, theirs] = LocalSocket::pair();
    control_.pass(theirs);
    ranks.push_back({.rank = rank, .channel = std::move(ours)});
  }
  const nlohmann::json pids = answer().at("pids");
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i].pid = pids.at(i);
  return ranks;
}

std::vector<int> ForkServer::end_ranks(std::span<const ForkedRank> ranks) {
  for (const ForkedRank& rank : ranks) kill(rank.pid, SIGKILL);
  control_.write(nlohmann::json::object());
  return answer().at("statuses");
}

double ForkServer::cpu_seconds() const {
  // In proc(5)'s numbers, counted here from the field after the command's name.
  constexpr int kSession = 6 - 3;
  constexpr int kUserTime = 14 - 3;
  int64_t ticks = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string line;
    if (!std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    std::istringstream rest(line.substr(line.rfind(')') + 1));
    const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
    if (std::ssize(fields) > kUserTime + 1 && fields[kSession] == std::to_string(watchdog_)) {
      ticks += std::stoll(fields[kUserTime]) + std::stoll(fields[kUserTime + 1]);
    }
  }
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace meshwright
