#pragma once

#include <memory>
#include <utility>

#include "planner/ir/communicator_id.h"
#include "sim/local/kernels/kernel.h"

namespace meshwright {

/// A communication op as one cohort starts it.
struct Message {
  const Op& op;
  CommunicatorId id;
  Tensor source;  ///< Undefined for a receive. The result may overwrite it if the op is in place.
  std::vector<int64_t> result_sizes;
  at::TensorOptions result_options;
  /// Of `exchange_rows`: how many go to each member and come from it, as [rank, member] on the
  /// host.
  Tensor rows_sent, rows_received;
};

/// A communication op between its start and its wait.
class Work {
 public:
  virtual ~Work() = default;

  /// Whether `wait` may be called. Only simulated ranks, which share threads, ever say no.
  [[nodiscard]] virtual bool can_wait() const = 0;

  /// The result; undefined for a send.
  virtual Tensor wait() = 0;
};

/// For an op that is complete as soon as it starts.
class Delivered : public Work {
 public:
  explicit Delivered(Tensor result) : result_(std::move(result)) {}
  [[nodiscard]] bool can_wait() const override { return true; }
  Tensor wait() override { return result_; }

 private:
  Tensor result_;
};

/// Starts a `copy`. On a GPU it runs on a stream of its own, after the compute queued so far. The
/// wait for an upload only holds up the device, and that for a download also the host.
std::unique_ptr<Work> start_copy(const Message& message);

/// How a cohort reaches other ranks: in the same process, or through c10d.
class Communicator {
 public:
  virtual ~Communicator() = default;
  virtual std::unique_ptr<Work> start(const Message& message) = 0;
};

}  // namespace meshwright
