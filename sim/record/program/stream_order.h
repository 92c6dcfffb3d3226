#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "planner/ir/block.h"

namespace meshwright {

/// Puts what a host issues on CUDA streams into the order of a body, in which kernels follow one
/// another and a collective begins where it stands.
///
/// The host runs ahead of the device. So a collective on a side stream begins after the last kernel
/// that its stream has waited for, which may be long before the host issues it: FSDP2 prefetches in
/// no other way. Its start is moved up to there. Allocations stay in the host's order, as the
/// caching allocator sees them. Stream 0 is the default one; kernels of all streams count as its.
class StreamOrder {
 public:
  using Id = int64_t;

  /// A kernel, an allocation or a release.
  void append(Op op);
  /// The stream does not wait for the op until `wait_for_work`.
  void start(Op op, Id work, Id stream);
  /// A work or an event from before the step is long complete.
  void wait_for_work(Id work, Id stream);
  void record_event(Id event, Id stream);
  void wait_for_event(Id event, Id stream);
  /// The host waits for the default stream, or with `all` for the device.
  void synchronize(bool all);

  [[nodiscard]] size_t appended() const { return ops_.size(); }

  struct Ordered {
    Body body;
    std::vector<size_t> index_of;  ///< In `body`, by `appended()` at the time.
  };
  /// Ends with a wait for whatever is still in flight.
  Ordered take();

 private:
  struct Dependencies {
    size_t ops = 0;      ///< So many of `ops_` are complete,
    std::set<Id> works;  ///< and these.
  };
  void wait_for(const Dependencies& awaited, Id stream);

  Body ops_;
  std::multimap<size_t, Op> starts_;  ///< By the index of the op that each comes before.
  std::map<Id, Op> waits_;            ///< Of the works that the default stream has not waited for.
  std::map<Id, Dependencies> streams_, events_;
  EnumTable<Stream, size_t> last_start_;
  size_t synchronized_ = 0;
};

}  // namespace meshwright
