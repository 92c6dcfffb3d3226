#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include <sys/types.h>

#include "planner/base/diagnostic.h"
#include "sim/record/local_socket.h"
#include "sim/record/script.h"

namespace meshwright {

struct ForkedRank {
  Rank rank = 0;
  pid_t pid = 0;
  LocalSocket channel;
};

/// The user's Python, as a server that forks ranks. It and all that it starts end with this, or
/// with this process, however that dies.
class ForkServer {
 public:
  /// Returns once PyTorch and the script's libraries are imported, and `recorder` is prepared.
  ForkServer(const Script& script, const std::string& recorder, const nlohmann::json& settings);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  ~ForkServer();

  /// `order` is what rank.py reads. The ranks see no file that an earlier run wrote.
  std::vector<ForkedRank> fork_ranks(const nlohmann::json& order);

  /// Kills those that still run. Gives each one's exit status, or minus its signal.
  std::vector<int> end_ranks(std::span<const ForkedRank> ranks);

  /// Of the server, the ranks and their workers.
  [[nodiscard]] double cpu_seconds() const;

 private:
  nlohmann::json answer();
  void shut_down();

  Script script_;
  std::filesystem::path scratch_;
  pid_t watchdog_ = 0;
  LocalSocket control_;
  LocalSocket lifeline_;
  bool has_run_ = false;
};

}  // namespace meshwright
