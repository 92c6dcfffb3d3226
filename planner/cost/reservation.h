#pragma once

#include <cstdint>

#include "planner/cluster/cluster.h"
#include "planner/ir/block.h"
#include "planner/job/layout.h"

// What PyTorch's allocator, CUDA and NCCL add to the bytes of a rank's tensors.
namespace meshwright {

enum class Verdict : uint8_t { fits, tight, no };
template <>
inline constexpr auto kNames<Verdict> = names("fits", "tight", "no");

struct Reservation {
  double allocated = 0;
  double reserved = 0;  ///< With what the allocator loses to fragmentation.
  /// The range of that. The allocator gives back what it can before it fails, so the low end is
  /// below even `allocated`, which is itself a prediction.
  double low = 0;
  double high = 0;
  double available = 0;  ///< The GPU's memory, less what CUDA and NCCL take.

  [[nodiscard]] Verdict verdict() const {
    return high <= available ? Verdict::fits : low <= available ? Verdict::tight : Verdict::no;
  }
  [[nodiscard]] bool fits() const { return verdict() != Verdict::no; }
};

/// `lasting` bytes are allocated once, and so leave no holes. Their size is also known exactly.
/// The allocator keeps a hole about as large as the `largest` of the other tensors.
Reservation reservation_of(double allocated, double lasting, double available,
                           const Runtime& runtime, const Constants& constants, double largest = 0);

/// The bytes of the largest tensor of a block that does not last for the step.
double largest_tensor(const Block& block);

/// The most that any job has: that of one rank alone.
double available_memory(const Cluster& cluster);

/// NCCL has buffers for each communicator, and in an all-to-all for each peer.
double available_memory(const Cluster& cluster, const Layout& layout);

}  // namespace meshwright
