#pragma once

#include <vector>

#include "planner/ir/op_work.h"

namespace meshwright {

using Bytes = EnumTable<Use, double>;

inline double total(const Bytes& bytes) {
  return (bytes[Use::weights] + bytes[Use::gradients]) +
         (bytes[Use::optimizer] + bytes[Use::activations]) + bytes[Use::cache];
}

inline Bytes sum(const Bytes& one, const Bytes& other) {
  using enum Use;
  return {{one[weights] + other[weights], one[gradients] + other[gradients],
           one[optimizer] + other[optimizer], one[activations] + other[activations],
           one[cache] + other[cache]}};
}

inline double total(double bytes) { return bytes; }
inline double sum(double one, double other) { return one + other; }

/// What a run of ops does to memory, relative to what was allocated before it: in `Bytes`, or in
/// their total.
template <class Amount>
struct FootprintOf {
  Amount net{};
  Amount peak{};  ///< At the moment when the total is highest.

  /// Extends this run by the one that follows it.
  void append(const FootprintOf& next) {
    const Amount reached = sum(net, next.peak);
    peak = total(reached) > total(peak) ? reached : peak;
    net = sum(net, next.net);
  }
};

using Footprint = FootprintOf<Bytes>;

/// The device memory that a block's values take, with what its kernels keep besides.
class Storage {
 public:
  explicit Storage(const Block& block);

  /// An op's outputs are allocated when it is issued, and stay until a `release`. Ops must come in
  /// the order of the block's bodies.
  Footprint issue(const Op& op, const OpWork& work);

  /// What a unit of this block keeps between steps.
  [[nodiscard]] Bytes resident() const;

 private:
  const Block& block_;
  std::vector<double> bytes_;       ///< By value.
  std::vector<double> also_freed_;  ///< By value: what else its release frees.
};

}  // namespace meshwright
