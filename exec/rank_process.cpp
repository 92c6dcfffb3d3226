#include "exec/rank_process.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec/engine.h"
#include "exec/interrupt.h"

namespace meshwright {
namespace {

/// Seven beats, so a busy machine is not mistaken for a frozen rank.
constexpr double kFrozenAfter = 1.5;

/// The kernel's killer sends a plain SIGKILL. Only this counter tells it from anyone else's.
int64_t oom_kills() {
  std::ifstream counters("/proc/vmstat");
  std::string name;
  for (int64_t count = 0; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

[[noreturn]] void fail_to_start(Rank rank) {
  throw Failure(Diagnostic{
      .rule = "device.cannot_start",
      .message = fmt::format("rank {} cannot be started: {}", rank, std::strerror(errno)),
      .help = "raise this user's limits on processes and open files, or start fewer ranks here",
      .ranks = {rank}});
}

}  // namespace

// The rank is only among the words for `ps` to show.
RankProcess::RankProcess(const Assignment& assignment)
    : RankProcess(assignment.rank,
                  ProcessCommand{{rank_program().string(), fmt::to_string(assignment.rank)}}) {
  // If this fails the rank is dead, which `listen` finds.
  const std::string line = to_line(assignment);
  send(channel_, line.data(), line.size(), MSG_NOSIGNAL);
}

RankProcess::RankProcess(Rank rank, const ProcessCommand& command)
    : has_own_group_(command.has_own_group),
      oom_kills_at_start_(oom_kills()),
      status_{.rank = rank} {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to_start(rank);
  pid_ = spawn(command, ends[1]);
  close(ends[1]);
  channel_ = ends[0];
  if (pid_ < 0) {
    close(channel_);
    fail_to_start(rank);
  }
}

RankProcess::RankProcess(Rank rank, int connection)
    : channel_(connection), oom_kills_at_start_(oom_kills()), status_{.rank = rank} {}

RankProcess::~RankProcess() {
  if (channel_ >= 0) close(channel_);
  kill();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void RankProcess::kill() const {
  if (pid_ > 0) ::kill(has_own_group_ ? -pid_ : pid_, SIGKILL);
}

RankStatus RankProcess::status() const {
  RankStatus now = status_;
  if (now.state == RankStatus::running && seconds_since(last_beat_) > kFrozenAfter) {
    now.state = RankStatus::frozen;
  }
  return now;
}

void listen(std::deque<RankProcess>& ranks, double seconds) {
  std::vector<pollfd> channels;
  channels.reserve(ranks.size());
  for (const RankProcess& rank : ranks) channels.push_back({rank.channel_, POLLIN, 0});
  poll(channels.data(), channels.size(), static_cast<int>(as_milliseconds(seconds).count()));
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (channels[i].revents != 0) ranks[i].receive();
  }
}

void RankProcess::receive() {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = read(channel_, buffer.data(), buffer.size());
  if (count <= 0) return reap();
  const size_t searched = unread_.size();
  unread_.append(buffer.data(), count);
  for (size_t end = unread_.find('\n', searched); end != std::string::npos;
       end = unread_.find('\n')) {
    take_in(nlohmann::json::parse(std::string_view(unread_).substr(0, end)));
    unread_.erase(0, end + 1);
  }
}

void RankProcess::take_in(const nlohmann::json& line) {
  if (status_.state != RankStatus::running) return;
  last_beat_ = Clock::now();
  if (line.contains("beat")) {
    const auto beat = line["beat"].get<Beat>();
    status_.waits_in = beat.waits_in;
    status_.position = beat.position;
    if (std::exchange(progress_, beat.progress) == beat.progress) return;
  } else if (line.contains("step")) {
    status_.steps.push_back(line["step"]);
    if (line.contains("so_far")) status_.result = line["so_far"];
  } else if (line.contains("result")) {
    status_.state = RankStatus::finished;
    status_.result = line["result"];
  } else if (line.contains("leaves")) {
    // Of a child, the exit status will tell.
    if (pid_ == 0) status_.state = RankStatus::left;
  } else {
    status_.state = line["fault"];
    status_.error = line["error"];
    if (line.contains("site")) status_.position.site = line["site"];
  }
  last_progress_ = last_beat_;
}

void RankProcess::reap() {
  close(std::exchange(channel_, -1));
  const bool is_child = pid_ > 0;
  if (is_child && has_own_group_) {
    // Until it is reaped, its id is still that of its group, in which workers may be left.
    siginfo_t ended{};
    waitid(P_PID, pid_, &ended, WEXITED | WNOWAIT);
    kill();
  }
  int code = 0;
  if (is_child) waitpid(std::exchange(pid_, 0), &code, 0);
  // Launchers stop a job by signalling whole process groups, and that is no fault of this rank's.
  const int signal = WIFSIGNALED(code) ? WTERMSIG(code) : 0;
  const bool was_stopped = pending_interrupt() != 0 && (!is_child || signal == pending_interrupt());
  if (status_.state != RankStatus::running || was_stopped) return;

  last_progress_ = Clock::now();
  status_.state = has_own_group_ && code == 0 ? RankStatus::left : RankStatus::died;
  if ((signal == SIGKILL || !is_child) && oom_kills() > oom_kills_at_start_) {
    status_.state = RankStatus::out_of_memory;
    status_.error = "the kernel killed it";
  } else if (is_child) {
    status_.error = describe_ending(code);
  }
}

}  // namespace meshwright
