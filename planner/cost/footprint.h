#pragma once

#include <utility>
#include <vector>

#include "planner/cost/dropout.h"
#include "planner/ir/block.h"
#include "planner/job/runtime.h"

namespace meshwright {

using Bytes = EnumTable<Use, double>;

inline double total(const Bytes& bytes) {
  return (bytes[Use::weights] + bytes[Use::gradients]) +
         (bytes[Use::optimizer] + bytes[Use::activations]);
}

inline Bytes sum(const Bytes& one, const Bytes& other) {
  using enum Use;
  return {{one[weights] + other[weights], one[gradients] + other[gradients],
           one[optimizer] + other[optimizer], one[activations] + other[activations]}};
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

/// A program keeps gradients in fp32; a stack may keep them narrower.
double bytes_of(const Value& value, const Runtime& runtime);

/// The device memory that a block's values take in a stack, with what its kernels keep besides.
class Storage {
 public:
  Storage(const Block& block, const Runtime& runtime, Dropout dropout = {});

  /// An op's outputs are allocated when it is issued, and stay until a `release`.
  [[nodiscard]] Footprint footprint_of(const Op& op) const;

  /// What a unit of this block keeps between steps.
  [[nodiscard]] Bytes resident() const;

 private:
  void add_hidden_masks();
  void reduce_in_place();
  void gather_in_place();
  void add_at(const Op& op, Use use, double bytes);
  [[nodiscard]] Bytes sum(const ValueIds& ids, double sign) const;
  [[nodiscard]] double workspace(const Op& op) const;

  const Block& block_;
  const Runtime& runtime_;
  std::vector<double> bytes_;  ///< By value.
  /// What ops of the block allocate or free beyond their values.
  std::vector<std::pair<const Op*, Bytes>> besides_;
};

}  // namespace meshwright
