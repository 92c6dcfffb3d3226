#pragma once

#include "sim/local/runtime/communicator.h"

namespace meshwright {

/// A communication op outside any program, on data that means nothing.
class WarmUpCollective {
 public:
  /// `op` is a start, of that rank. Its larger buffer gets at least `elements`.
  WarmUpCollective(Op op, const Mesh& mesh, Rank rank, int64_t elements,
                   const at::TensorOptions& options);

  [[nodiscard]] std::unique_ptr<Work> start(Communicator& communicator) const;

  /// Of its larger buffer.
  [[nodiscard]] int64_t bytes() const;

 private:
  Op op_;
  CommunicatorId id_;
  Tensor source_;
  std::vector<int64_t> result_sizes_;
};

/// An all-reduce is in place, and an all-to-all moves whole rows.
Op collective_op(OpKind kind, Group group, int64_t members);

}  // namespace meshwright
