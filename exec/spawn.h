#pragma once

#include <map>
#include <string>
#include <vector>

#include <sys/types.h>

namespace meshwright {

struct ProcessCommand {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables;  ///< Over those of this process.
  bool has_own_group = false;                    ///< So that one signal reaches all that it starts.
};

/// Starts a process that is killed when this thread ends. It gets `channel`, unless that is
/// negative, as `kChannelFd`, and its standard output goes to standard error. One whose program is
/// not found ends with status 127. Gives a negative id, and sets `errno`, if there can be none.
pid_t spawn(const ProcessCommand& command, int channel);

/// `exit status 1`, `signal 9 (Killed)`.
std::string describe_ending(int wait_status);

}  // namespace meshwright
