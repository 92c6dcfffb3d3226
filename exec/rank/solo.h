#pragma once

#include "sim/local/runtime/communicator.h"

namespace meshwright {

/// Stands in for all other ranks, so that one runs alone. Each result has the real one's shape and
/// lifetime, and ordinary values: a GPU draws less power on zeros, and so runs faster.
class SoloCommunicator : public Communicator {
 public:
  std::unique_ptr<Work> start(const Message& message) override;
};

}  // namespace meshwright
