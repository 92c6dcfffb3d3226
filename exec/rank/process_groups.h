#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <stdexcept>

#include "exec/rank/backends.h"
#include "sim/local/runtime/communicator.h"

namespace meshwright {

/// A communication failed. The cause is mostly on another rank.
class LostPeer : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One rank's communicators, on c10d: NCCL for tensors on a GPU, and Gloo for the others.
///
/// Each is made on first use, which blocks until all its members have come. So the first uses must
/// be in the same order on all ranks, and `warm_up` sees to that.
///
/// NCCL runs each communicator on a stream of its own. A start makes that stream wait for the
/// compute queued so far, a wait makes compute wait for the op, and neither blocks the host. A
/// `Work` holds its buffers until the wait, so the allocator cannot reuse them too early.
class ProcessGroups : public Communicator {
 public:
  ProcessGroups(const c10::intrusive_ptr<c10d::Store>& store, Mesh mesh, Rank rank,
                std::chrono::milliseconds timeout);
  ~ProcessGroups() override;

  std::unique_ptr<Work> start(const Message& message) override;

  /// Throws a `LostPeer` if an op of NCCL's has failed. The host waits for the device then, and
  /// c10d's watchdog would let a minute pass before it aborts. Any thread may call it.
  void throw_if_failed();

 private:
  c10d::Backend& backend(const CommunicatorId& id, c10::Device device);

  c10::intrusive_ptr<c10d::Store> store_;
  Mesh mesh_;
  Rank rank_;
  std::chrono::milliseconds timeout_;
  std::map<CommunicatorId, c10::intrusive_ptr<c10d::Backend>> backends_;
  std::mutex mutex_;
  std::vector<std::pair<std::string, c10d::Backend*>> watched_;
};

}  // namespace meshwright
