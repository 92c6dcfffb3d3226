#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "sim/local/runtime/communicator.h"

namespace meshwright {

/// Splits each role into the ranks on which all of its sizes and offsets are equal.
std::vector<std::vector<Rank>> cohorts_of(const Program& program);

/// The network of a simulation: it carries out communication between cohorts of one process.
///
/// Groups may reach across cohorts, as a `tp` group does when the vocabulary is uneven. The
/// cohorts that one communicator joins form a meeting. An op completes, for all the meeting's
/// groups in one tensor operation, once it heads the queue of each of its cohorts. Each cohort may
/// run on a thread of its own.
class LocalWorld {
 public:
  LocalWorld(const Mesh& mesh, const std::vector<std::vector<Rank>>& cohorts);
  ~LocalWorld();
  LocalWorld(const LocalWorld&) = delete;
  LocalWorld& operator=(const LocalWorld&) = delete;

  Communicator& communicator(size_t cohort);

 private:
  class Port;
  class Meeting;

  Meeting& meeting(const CommunicatorId& id, size_t cohort);

  const Mesh& mesh_;
  const std::vector<std::vector<Rank>>& cohorts_;
  std::vector<size_t> cohort_of_;  ///< By rank.
  std::vector<std::unique_ptr<Port>> ports_;
  std::mutex mutex_;
  std::map<std::pair<CommunicatorId, size_t>, std::shared_ptr<Meeting>> meetings_;
};

}  // namespace meshwright
