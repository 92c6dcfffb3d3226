#include "planner/lower/differentiate.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace meshwright {
namespace {

/// Which values depend on another block or on a weight that is trained.
std::vector<bool> find_active(const Block& block) {
  std::vector<bool> active;
  active.reserve(block.values.size());
  for (const Value& value : block.values) active.push_back(is_trained(block, value));
  for (const Op& op : block.bodies[Entry::forward]) {
    const bool depends = op.kind == OpKind::take || op.kind == OpKind::receive ||
                         std::ranges::any_of(op.inputs, [&](ValueId id) { return active[id]; });
    for (const ValueId id : op.outputs) {
      active[id] = depends && block.values[id].dtype != DType::int64;
    }
  }
  return active;
}

/// The backward body under construction, and the gradient of each forward value so far.
class Tape {
 public:
  explicit Tape(Block& block)
      : block_(block), active_(find_active(block)), gradients_(block.values.size()) {
    // Most ops have a gradient for an input and for a weight.
    block.values.reserve(3 * block.values.size());
    block.bodies[Entry::backward].reserve(2 * block.bodies[Entry::forward].size());
  }

  [[nodiscard]] bool has_gradient(ValueId value) const { return gradients_[value].has_value(); }
  [[nodiscard]] const Shape& shape(ValueId value) const { return block_.values[value].shape; }

  /// Zeros, if nothing used the value.
  ValueId gradient(ValueId value) {
    if (!has_gradient(value)) flow({value}, {OpKind::fill, {}, {}, Scalar{0}});
    return gradients_[value].value();
  }

  /// Adds `gradient` to what `value` has from its other uses.
  void contribute(ValueId value, ValueId gradient) {
    if (!active_[value]) return;
    const std::optional<ValueId> so_far = std::exchange(gradients_[value], gradient);
    if (!so_far) return;
    const ValueId sum = like(value);
    emit({OpKind::add, {*so_far, gradient}, {sum}});
    gradients_[value] = sum;
  }

  /// Emits `op` with one new output for each of `values`, which is a gradient of that value. The
  /// neighbouring block always gives and takes gradients, needed or not.
  void flow(const ValueIds& values, Op op) {
    const bool needed = std::ranges::any_of(values, [&](ValueId id) { return active_[id]; });
    if (!needed && op.kind != OpKind::take) return;
    for (const ValueId value : values) op.outputs.push_back(like(value));
    const ValueIds made = op.outputs;
    emit(std::move(op));
    for (size_t i = 0; i < values.size(); ++i) contribute(values[i], made[i]);
  }

  /// Emits `op` so that it adds into the gradient accumulator of input `index` of `forward`, if
  /// there is such an input and it is trained.
  void accumulate(const Op& forward, size_t index, Op op) {
    if (index >= forward.inputs.size() || !active_[forward.inputs[index]]) return;
    Value accumulator = block_.values[forward.inputs[index]];
    accumulator.dtype = DType::fp32;
    accumulator.use = Use::gradients;
    accumulator.link.buffer = buffer::kGradient;
    op.updates = {block_.add(std::move(accumulator))};
    op.attributes = forward.attributes;
    emit(std::move(op));
  }

  void emit(Op op) { block_.bodies[Entry::backward].push_back(std::move(op)); }

 private:
  ValueId like(ValueId value) { return block_.add({shape(value), block_.values[value].dtype}); }

  Block& block_;
  std::vector<bool> active_;
  std::vector<std::optional<ValueId>> gradients_;
};

/// The ops at which gradients enter and leave the block. Returns whether `op` is one.
bool boundary_rule(Tape& tape, const Op& op) {
  using enum OpKind;
  const auto answer = [&] {
    return Transfer{op.get<Transfer>().hop, Channel::backward, op.get<Transfer>().copies};
  };
  const auto gradients = [&] {
    ValueIds all;
    all.reserve(op.outputs.size());
    for (const ValueId id : op.outputs) all.push_back(tape.gradient(id));
    return all;
  };
  switch (op.kind) {
    case give: tape.flow(op.inputs, {take}); return true;
    case minimize: tape.flow(op.inputs, {fill, {}, {}, Scalar{1}}); return true;
    case send: tape.flow(op.inputs, {receive, {}, {}, answer(), {}, op.stream}); return true;
    case take: tape.emit({give, gradients()}); return true;
    case receive: tape.emit({send, gradients(), {}, answer(), {}, op.stream}); return true;
    default: return false;
  }
}

/// A collective's gradient is its adjoint. A replicated value's gradient is kept whole on every
/// member, so a sum needs nothing on the way back, and `vary` needs the sum instead.
void collective_rule(Tape& tape, const Op& op, ValueId dy) {
  using enum OpKind;
  const ValueId x = op.inputs[0];
  Collective collective = op.get<Collective>();
  const auto answer = [&](OpKind kind, ValueIds inputs) {
    tape.flow({x}, {kind, std::move(inputs), {}, collective, {}, Stream::model});
  };
  if (op.kind == all_reduce) {
    tape.contribute(x, dy);
  } else if (op.kind == vary) {
    answer(all_reduce, {dy});
  } else if (op.kind == reduce_scatter) {
    answer(all_gather, {dy});
  } else if (op.kind == all_to_all) {
    std::swap(collective.split_dim, collective.join_dim);
    answer(all_to_all, {dy});
  } else if (op.kind == exchange_rows) {
    answer(exchange_rows, {dy, op.inputs[2], op.inputs[1]});
  } else if (collective.used_alike) {
    tape.flow({x}, {own_part, {dy}, {}, collective});
  } else {
    answer(reduce_scatter, {dy});
  }
}

void apply_rule(Tape& tape, const Op& op, ValueId dy) {
  using enum OpKind;
  const auto& in = op.inputs;
  const auto& out = op.outputs;
  // The gradient of the first input, by an op with the same attributes.
  const auto by = [&](OpKind kind, ValueIds inputs) {
    tape.flow({in[0]}, {kind, std::move(inputs), {}, op.attributes});
  };
  switch (op.kind) {
    case embed: return tape.accumulate(op, 1, {embed_weight_grad, {dy, in[0]}});
    case vector: return tape.accumulate(op, 0, {vector_weight_grad, {dy}});
    case norm:
      by(norm_grad,
         in.size() > 1 ? ValueIds{dy, in[0], out[1], in[1]} : ValueIds{dy, in[0], out[1]});
      tape.accumulate(op, 1, {norm_weight_grad, {dy, in[0], out[1]}});
      return tape.accumulate(op, 2, {vector_weight_grad, {dy}});
    case linear:
      by(linear_grad, {dy, in[1]});
      tape.accumulate(op, 1, {linear_weight_grad, {dy, in[0]}});
      return tape.accumulate(op, 2, {vector_weight_grad, {dy}});
    case grouped_linear:
      by(grouped_linear_grad, {dy, in[1], in[2]});
      return tape.accumulate(op, 1, {grouped_weight_grad, {dy, in[0], in[2]}});
    case rotate: {
      Rotary back = op.get<Rotary>();
      back.inverse = !back.inverse;
      return tape.flow(in, {rotate, {dy}, {}, back});
    }
    case attention:
      // A sink is one more key, so the final `o` and `lse` already allow for it.
      if (in.size() > 3) tape.flow({in[3]}, {sink_grad, {dy, out[0], out[1], in[3]}});
      return tape.flow(
          {in[0], in[1], in[2]},
          {attention_grad, {dy, in[0], in[1], in[2], out[0], out[1]}, {}, op.attributes});
    case repeat_heads: return by(sum_heads, {dy});
    case sum_heads: return by(repeat_heads, {dy});
    case stack_heads: return by(unstack_heads, {dy});
    case unstack_heads: return by(stack_heads, {dy});
    case select: return by(place, {dy});
    case place: return by(select, {dy});
    case pick_rows: return by(add_rows, {dy, in[1]});
    case add_rows: return by(pick_rows, {dy, in[1]});
    case swiglu: return tape.flow(in, {swiglu_grad, {dy, in[0], in[1]}});
    case activate: return by(activate_grad, {dy, in[0]});
    case add:
      for (const ValueId term : in) {
        if (tape.shape(term) == tape.shape(dy)) {
          tape.contribute(term, dy);
        } else {
          tape.flow({term}, {scale, {dy}, {}, Affine{}});
        }
      }
      return;
    case multiply: by(multiply, {dy, in[1]}); return tape.flow({in[1]}, {multiply, {dy, in[0]}});
    case scale: return tape.flow(in, {scale, {dy}, {}, Affine{op.get<Affine>().factor}});
    case mix: {
      const auto& shapes = op.get<Mix>();
      tape.flow({in[0]}, {mix, {dy, in[1]}, {}, Mix{shapes.a_rows, shapes.b_rows, false, true}});
      return tape.flow({in[1]}, {mix, {in[0], dy}, {}, Mix{shapes.a_rows, shapes.a_rows, true}});
    }
    case sinkhorn: return by(sinkhorn_grad, {dy, in[0]});
    case route: return by(route_grad, {dy, in[0], in[1]});
    case logit_stats: return by(logit_stats_grad, {dy, in[0], in[1], out[0]});
    case cross_entropy: return by(cross_entropy_grad, {dy, in[0], in[1], in[2]});
    case squared_error: return by(squared_error_grad, {dy, in[0], in[1], in[2]});
    case vary:
    case all_reduce:
    case all_gather:
    case reduce_scatter:
    case all_to_all:
    case exchange_rows: return collective_rule(tape, op, dy);
    default: throw std::logic_error(fmt::format("{} has no gradient rule", name_of(op.kind)));
  }
}

}  // namespace

void differentiate(Block& block) {
  Tape tape(block);
  for (const Op& op : block.bodies[Entry::forward] | std::views::reverse) {
    if (!boundary_rule(tape, op) && !op.outputs.empty() && tape.has_gradient(op.outputs[0])) {
      apply_rule(tape, op, tape.gradient(op.outputs[0]));
    }
  }
  remove_markers(block);
}

void remove_markers(Block& block) {
  std::vector<ValueId> same(block.values.size());
  std::iota(same.begin(), same.end(), 0);
  std::erase_if(block.bodies[Entry::forward], [&](const Op& op) {
    if (op.kind == OpKind::vary) same[op.outputs[0]] = op.inputs[0];
    return op.kind == OpKind::vary;
  });
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      for (ValueId& input : op.inputs) input = same[input];
    }
  }
}

void split_backward(Block& block) {
  Body& backward = block.bodies[Entry::backward];
  const auto moved =
      std::ranges::stable_partition(backward, [](const Op& op) { return op.updates.empty(); });
  block.bodies[Entry::weights].assign(moved.begin(), moved.end());
  backward.erase(moved.begin(), moved.end());
}

}  // namespace meshwright
