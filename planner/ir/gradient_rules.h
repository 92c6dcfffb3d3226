#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "planner/ir/block.h"

namespace meshwright {

/// The backward body under construction, and the gradient of each forward value so far.
class Tape {
 public:
  explicit Tape(Block& block);

  [[nodiscard]] bool has_gradient(ValueId value) const { return gradients_[value].has_value(); }
  [[nodiscard]] const Shape& shape(ValueId value) const { return block_.values[value].shape; }

  /// Zeros, if nothing used the value.
  ValueId gradient(ValueId value);
  ValueIds gradients(const ValueIds& values);

  /// Adds `gradient` to what `value` has from its other uses.
  void contribute(ValueId value, ValueId gradient);

  /// Emits `op` with one new output for each of `values`, which is a gradient of that value. The
  /// neighbouring block always gives and takes gradients, needed or not.
  void flow(const ValueIds& values, Op op);

  /// Emits `op` so that it adds into the gradient accumulators of `count` inputs of `forward`, from
  /// `first` on, if there are such inputs and they are trained.
  void accumulate(const Op& forward, size_t first, Op op, size_t count = 1);

  void emit(Op op);

 private:
  ValueId like(ValueId value);

  Block& block_;
  std::vector<bool> active_;  ///< By value: it depends on another block or on a trained weight.
  std::vector<std::optional<ValueId>> gradients_;
};

/// The rules that the op table names. Each emits the backward ops of one forward op, and the
/// forward values that those read are what the op saves.
namespace gradient_rule {
using Rule = void(Tape&, const Op&);

/// The first input's gradient is the op `kKind`, with the same attributes, of the result's gradient
/// and of the inputs `kSaved`.
template <OpKind kKind, size_t... kSaved>
void by(Tape& tape, const Op& op) {
  const ValueId dy = tape.gradient(op.outputs[0]);
  tape.flow({op.inputs[0]}, {kKind, {dy, op.inputs[kSaved]...}, {}, op.attributes});
}

/// One op `kKind`, of the result's gradient and all the inputs, gives every input's gradient.
template <OpKind kKind>
void by_all(Tape& tape, const Op& op) {
  ValueIds read = op.inputs;
  read.insert(read.begin(), tape.gradient(op.outputs[0]));
  tape.flow(op.inputs, {kKind, read, {}, op.attributes});
}

Rule take, give, minimize, send, receive;
Rule embed, vector, norm, linear, rotate, attention, swiglu, add, multiply, scale, mix, logit_stats;
Rule vary, own_part, all_reduce, all_gather, reduce_scatter, all_to_all, exchange_rows;
}  // namespace gradient_rule

}  // namespace meshwright
