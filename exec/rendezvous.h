#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "exec/launch.h"
#include "exec/store.h"
#include "exec/verdict.h"

namespace meshwright {

/// How the supervisors of a launched job, one for each rank, keep in step.
///
/// They go through rounds: first the agreement on the plan, then one round for each task. A round
/// ends when each has posted its report and rank 0 has posted its verdict. Whoever sees a fault
/// raises the round's alarm, and all then report at once. A supervisor that is killed raises none,
/// and NCCL does not notice a dead peer, so each also keeps a pulse that its neighbour watches.
///
/// Every method throws a `Failure` if the store or rank 0 has gone.
class Rendezvous {
 public:
  Rendezvous(const Launch& launch, double timeout);
  ~Rendezvous();
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;

  Diagnostics agree(const Settings& own);

  /// The job's processes on this machine. Known after `agree`.
  int64_t ranks_here();

  /// What `make` gives on rank 0. Once a round.
  std::string share(const std::function<std::string()>& make);

  /// Of the keys of this round.
  [[nodiscard]] std::string prefix() const;

  [[nodiscard]] bool alarmed() const { return alarmed_round_ == round_ || store_is_lost_; }
  void raise_alarm();

  Outcome conclude(const RankStatus& own);

 private:
  using Reports = std::vector<std::optional<nlohmann::json>>;

  Diagnostics end_round(const nlohmann::json& report,
                        const std::function<Diagnostics(const Reports&)>& judge);
  Reports collect_reports();
  Diagnostics await_verdict();
  void keep_pulse(const std::stop_token& stop);

  [[nodiscard]] std::string key(int64_t round, std::string_view name) const;
  [[nodiscard]] double poll_interval() const;
  template <class Call>
  auto within_timeout(Call call, double timeout) const;
  template <class Method, class... Arguments>
  auto ask(Method method, Arguments... arguments) const;
  [[noreturn]] void lose(std::string_view why) const;

  Launch launch_;
  double timeout_;
  std::shared_ptr<Store> store_;
  std::string job_;  ///< The prefix of all keys. torchrun's store outlives a restart.
  std::atomic<int64_t> round_ = 0;
  std::atomic<int64_t> alarmed_round_ = -1;
  std::atomic<bool> store_is_lost_ = false;
  int64_t present_ = 0;  ///< On rank 0: how many reported in the last round.
  std::jthread pulse_;
};

}  // namespace meshwright
