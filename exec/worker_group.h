#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "exec/rank_process.h"
#include "exec/rendezvous.h"
#include "planner/plan/plan.h"

namespace meshwright {

struct WorkerGroupOptions {
  std::string device;    ///< As `--device` has it; empty for the platform's own.
  double timeout = 600;  ///< Seconds without progress.
  std::function<void(const std::string&)> show_progress;
};

/// The ranks that a command runs on: started here, or one for each process that a launcher started.
///
/// Either way this process only supervises. Each task gets fresh rank processes, so a rank that
/// crashes, hangs in a driver or runs out of memory takes nothing with it: its supervisor is left
/// to name it, to stop the others, and to go on to the next task.
class WorkerGroup {
 public:
  explicit WorkerGroup(WorkerGroupOptions options);

  /// Of the launched job, if there is one.
  [[nodiscard]] std::optional<int64_t> launched_size() const;

  /// Whether this process is the one that reports: rank 0, or one that has lost touch with it.
  [[nodiscard]] bool speaks() const { return !launch_ || launch_->rank == 0 || !in_touch_; }

  [[nodiscard]] const std::optional<Launch>& launch() const { return launch_; }
  [[nodiscard]] const WorkerGroupOptions& options() const { return options_; }

  /// Takes this process's share of `ranks`, which must be as many as a launcher started.
  void take_share(std::span<const Rank> ranks);
  [[nodiscard]] const std::vector<Rank>& ranks() const { return ranks_; }

  /// The same, and finds a device for each.
  void enlist(std::span<const Rank> ranks);
  [[nodiscard]] bool on_cpu() const { return !devices_.empty() && devices_.front() == "cpu"; }

  /// Makes the tasks with `prepare`, which takes its share of the ranks, and confirms that every
  /// process of the job made the same. If it throws a `Failure`, the others hear of it before that
  /// goes on.
  std::vector<Task> muster(const std::function<std::vector<Task>()>& prepare);

  /// Tells the other processes of the job why this one cannot start, and throws: `failure` if all
  /// have the same, and otherwise one that names the ranks.
  [[noreturn]] void refuse(const Failure& failure);

  /// Never throws for a rank's fault; the outcome has it.
  Outcome perform(const Task& task);

  /// The same for ranks that `run` starts and supervises. It gives their statuses, and leaves them
  /// in `processes`, which are ended once no peer needs them.
  Outcome perform(const std::function<std::vector<RankStatus>(std::deque<RankProcess>&)>& run);

  /// Until all are done, or shortly after a fault anywhere in the job.
  std::vector<RankStatus> supervise(std::deque<RankProcess>& processes, int64_t timed_steps);

  /// The job's ranks on this machine.
  int64_t ranks_here();

  /// What `make` gives in the process that has rank 0. Once for each task.
  std::string share(const std::function<std::string()>& make);

  /// Whether the job still has all of its supervisors.
  [[nodiscard]] bool is_whole() const { return !launch_ || in_touch_; }

  /// Shows a line of progress, if this process speaks.
  void announce(const std::string& line) const;

 private:
  void agree(const Settings& settings);
  Assignment briefing(const Task& task);

  WorkerGroupOptions options_;
  std::optional<Launch> launch_;
  bool in_touch_ = false;
  std::vector<Rank> ranks_;  ///< Those that this process supervises,
  std::vector<std::string> devices_;
  std::unique_ptr<Rendezvous> rendezvous_;
  std::unique_ptr<Store> own_store_;  ///< Without a launcher. Each task has a new one.
};

/// The ranks 0 to `world_size` - 1.
std::vector<Rank> whole_world(int64_t world_size);

/// What a rank needs of a plan, with `layout` filled in: no cluster, and no path to a file.
std::string plan_for_ranks(const Plan& plan, const Layout& layout);

}  // namespace meshwright
