#pragma once

#include <deque>
#include <string>

#include <sys/types.h>

#include "exec/clock.h"
#include "exec/protocol.h"
#include "exec/spawn.h"

namespace meshwright {

/// A rank's process, as its supervisor sees it. The process outlives neither this object nor the
/// supervisor, however that ends.
class RankProcess {
 public:
  explicit RankProcess(const Assignment& assignment);
  RankProcess(Rank rank, const ProcessCommand& command);
  /// One that the user's launcher started, and that ends when `connection` is closed.
  RankProcess(Rank rank, int connection);
  ~RankProcess();
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;

  /// Does not wait for the process to go; the destructor does.
  void kill() const;

  /// How it stands now. A rank that has sent no beat for a while is `frozen`.
  [[nodiscard]] RankStatus status() const;

  [[nodiscard]] RankStatus::State state() const { return status_.state; }
  [[nodiscard]] bool is_done() const { return status_.is_done(); }
  [[nodiscard]] const std::vector<StepSample>& steps() const { return status_.steps; }
  [[nodiscard]] Clock::time_point last_progress() const { return last_progress_; }

  /// Waits up to `seconds` for any of `ranks` to say something, and takes in all that they said.
  friend void listen(std::deque<RankProcess>& ranks, double seconds);

 private:
  void receive();
  void take_in(const nlohmann::json& line);
  void reap();

  pid_t pid_ = 0;  ///< 0 if it is not this process's child.
  bool has_own_group_ = false;
  int channel_ = -1;
  int64_t oom_kills_at_start_;
  std::string unread_;
  RankStatus status_;
  int64_t progress_ = -1;
  Clock::time_point last_beat_ = Clock::now();
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace meshwright
