#include "exec/spawn.h"

#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec/protocol.h"

namespace meshwright {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

pid_t spawn(const ProcessCommand& command, int channel) {
  std::vector<std::string> words = command.words;
  std::vector<std::string> entries = environment_with(command.variables);
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(entries);
  const pid_t parent = getpid();
  if (const pid_t child = fork(); child != 0) {
    // On both sides, so that the group is there whichever runs first.
    if (child > 0 && command.has_own_group) setpgid(child, child);
    return child;
  }

  // The parent has threads, so from here on there are only system calls.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  if (command.has_own_group) {
    setpgid(0, 0);
    // Outside the terminal's group, to read from it or to write to it could stop the process.
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    std::signal(SIGTTOU, SIG_IGN);
  } else {
    std::signal(SIGINT, SIG_IGN);  // Ctrl-C reaches the whole process group; the supervisor acts.
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Gloo and NCCL log there, and it is the report's.
  if (channel >= 0) {
    dup2(channel, kChannelFd);
    fcntl(kChannelFd, F_SETFD, 0);
  }
  execvpe(arguments.front(), arguments.data(), environment.data());
  _exit(127);
}

std::string describe_ending(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exit status {}", WEXITSTATUS(wait_status));
  return fmt::format("signal {} ({})", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
}

}  // namespace meshwright
