#include "planner/ir/gradient_rules.h"

#include <algorithm>
#include <utility>

namespace meshwright {

Tape::Tape(Block& block) : block_(block), gradients_(block.values.size()) {
  active_.reserve(block.values.size());
  for (const Value& value : block.values) active_.push_back(is_trained(block, value));
  for (const Op& op : block.bodies[Entry::forward]) {
    const bool depends = op.kind == OpKind::take || op.kind == OpKind::receive ||
                         std::ranges::any_of(op.inputs, [&](ValueId id) { return active_[id]; });
    for (const ValueId id : op.outputs) {
      active_[id] = depends && block.values[id].dtype != DType::int64;
    }
  }
  // Most ops have a gradient for an input and for a weight.
  block.values.reserve(3 * block.values.size());
  block.bodies[Entry::backward].reserve(2 * block.bodies[Entry::forward].size());
}

ValueId Tape::gradient(ValueId value) {
  if (!has_gradient(value)) flow({value}, {OpKind::fill, {}, {}, Scalar{0}});
  return gradients_[value].value();
}

ValueIds Tape::gradients(const ValueIds& values) {
  ValueIds all;
  all.reserve(values.size());
  for (const ValueId id : values) all.push_back(gradient(id));
  return all;
}

void Tape::contribute(ValueId value, ValueId gradient) {
  if (!active_[value]) return;
  const std::optional<ValueId> so_far = std::exchange(gradients_[value], gradient);
  if (!so_far) return;
  const ValueId sum = like(value);
  emit({OpKind::add, {*so_far, gradient}, {sum}});
  gradients_[value] = sum;
}

void Tape::flow(const ValueIds& values, Op op) {
  const bool needed = std::ranges::any_of(values, [&](ValueId id) { return active_[id]; });
  if (!needed && op.kind != OpKind::take) return;
  for (const ValueId value : values) op.outputs.push_back(like(value));
  const ValueIds made = op.outputs;
  emit(std::move(op));
  for (size_t i = 0; i < values.size(); ++i) contribute(values[i], made[i]);
}

void Tape::accumulate(const Op& forward, size_t first, Op op, size_t count) {
  if (first >= forward.inputs.size() || !active_[forward.inputs[first]]) return;
  for (size_t i = first; i < first + count; ++i) {
    Value accumulator = block_.values[forward.inputs[i]];
    accumulator.dtype = DType::fp32;
    accumulator.use = Use::gradients;
    accumulator.link.buffer = buffer::kGradient;
    op.updates.push_back(block_.add(std::move(accumulator)));
  }
  op.attributes = forward.attributes;
  emit(std::move(op));
}

void Tape::emit(Op op) { block_.bodies[Entry::backward].push_back(std::move(op)); }

ValueId Tape::like(ValueId value) { return block_.add({shape(value), block_.values[value].dtype}); }

namespace gradient_rule {
namespace {

ValueId dy_of(Tape& tape, const Op& op) { return tape.gradient(op.outputs[0]); }

Transfer return_path(const Op& op) {
  Transfer back = op.get<Transfer>();
  back.channel = Channel::backward;
  return back;
}

/// A collective's gradient is its adjoint.
void adjoint(Tape& tape, const Op& op, OpKind kind, const Collective& over) {
  tape.flow({op.inputs[0]}, {kind, {dy_of(tape, op)}, {}, over, {}, Stream::model});
}

}  // namespace

void take(Tape& tape, const Op& op) { tape.emit({OpKind::give, tape.gradients(op.outputs)}); }

void give(Tape& tape, const Op& op) { tape.flow(op.inputs, {OpKind::take}); }

void minimize(Tape& tape, const Op& op) { tape.flow(op.inputs, {OpKind::fill, {}, {}, Scalar{1}}); }

void send(Tape& tape, const Op& op) {
  tape.flow(op.inputs, {OpKind::receive, {}, {}, return_path(op), {}, op.stream});
}

void receive(Tape& tape, const Op& op) {
  tape.emit({OpKind::send, tape.gradients(op.outputs), {}, return_path(op), {}, op.stream});
}

void embed(Tape& tape, const Op& op) {
  tape.accumulate(op, 1, {OpKind::embed_weight_grad, {dy_of(tape, op), op.inputs[0]}});
}

void vector(Tape& tape, const Op& op) {
  tape.accumulate(op, 0, {OpKind::vector_weight_grad, {dy_of(tape, op)}});
}

void norm(Tape& tape, const Op& op) {
  const ValueIds read{dy_of(tape, op), op.inputs[0], op.outputs[1]};
  Op grad{OpKind::norm_grad, read, {}, op.attributes};
  if (op.inputs.size() > 1) grad.inputs.push_back(op.inputs[1]);
  tape.flow({op.inputs[0]}, std::move(grad));
  tape.accumulate(op, 1, {OpKind::norm_weight_grad, read});
  tape.accumulate(op, 2, {OpKind::vector_weight_grad, {read[0]}});
}

void linear(Tape& tape, const Op& op) {
  const bool grouped = op.kind == OpKind::grouped_linear;
  const ValueIds dys = tape.gradients(op.outputs);
  const size_t count = dys.size();
  Op of_input{grouped ? OpKind::grouped_linear_grad : OpKind::linear_grad, dys};
  Op of_weights{grouped ? OpKind::grouped_weight_grad : OpKind::linear_weight_grad, dys};
  for (size_t i = 1; i <= count; ++i) of_input.inputs.push_back(op.inputs[i]);
  of_weights.inputs.push_back(op.inputs[0]);
  if (grouped) {
    of_input.inputs.push_back(op.inputs.back());
    of_weights.inputs.push_back(op.inputs.back());
  }
  tape.flow({op.inputs[0]}, std::move(of_input));
  tape.accumulate(op, 1, std::move(of_weights), count);
  for (size_t i = 0; i < count && op.inputs.size() > 1 + count + (grouped ? 1 : 0); ++i) {
    Op of_bias{OpKind::vector_weight_grad, {dys[i]}};
    if (grouped) of_bias.inputs.push_back(op.inputs.back());
    tape.accumulate(op, 1 + count + i, std::move(of_bias));
  }
}

void rotate(Tape& tape, const Op& op) {
  Rotary back = op.get<Rotary>();
  back.inverse = !back.inverse;
  tape.flow(op.inputs, {OpKind::rotate, {dy_of(tape, op)}, {}, back});
}

void attention(Tape& tape, const Op& op) {
  const ValueIds& in = op.inputs;
  const ValueIds& out = op.outputs;
  const ValueId dy = dy_of(tape, op);
  // A sink is one more key, so the final `o` and `lse` already allow for it.
  if (in.size() > 3) tape.flow({in[3]}, {OpKind::sink_grad, {dy, out[0], out[1], in[3]}});
  tape.flow({in[0], in[1], in[2]},
            {OpKind::attention_grad, {dy, in[0], in[1], in[2], out[0], out[1]}, {}, op.attributes});
}

void swiglu(Tape& tape, const Op& op) {
  tape.flow(
      op.inputs,
      {OpKind::swiglu_grad, {dy_of(tape, op), op.inputs[0], op.inputs[1]}, {}, op.attributes});
}

void add(Tape& tape, const Op& op) {
  const ValueId dy = dy_of(tape, op);
  for (const ValueId term : op.inputs) {
    if (tape.shape(term) == tape.shape(dy)) {
      tape.contribute(term, dy);
    } else {
      tape.flow({term}, {OpKind::scale, {dy}, {}, Affine{}});
    }
  }
}

void multiply(Tape& tape, const Op& op) {
  by<OpKind::multiply, 1>(tape, op);
  tape.flow({op.inputs[1]}, {OpKind::multiply, {dy_of(tape, op), op.inputs[0]}});
}

void scale(Tape& tape, const Op& op) {
  tape.flow(op.inputs, {OpKind::scale, {dy_of(tape, op)}, {}, Affine{op.get<Affine>().factor}});
}

void mix(Tape& tape, const Op& op) {
  const ValueIds& in = op.inputs;
  const ValueId dy = dy_of(tape, op);
  const auto& sizes = op.get<Mix>();
  tape.flow({in[0]}, {OpKind::mix, {dy, in[1]}, {}, Mix{sizes.a_rows, sizes.b_rows, false, true}});
  tape.flow({in[1]}, {OpKind::mix, {in[0], dy}, {}, Mix{sizes.a_rows, sizes.a_rows, true}});
}

void logit_stats(Tape& tape, const Op& op) {
  const ValueIds read{dy_of(tape, op), op.inputs[0], op.inputs[1], op.outputs[0]};
  tape.flow({op.inputs[0]}, {OpKind::logit_stats_grad, read, {}, op.attributes});
}

// A replicated value's gradient is kept whole on every member, so a sum needs nothing on the way
// back, and `vary` needs the sum instead.
void all_reduce(Tape& tape, const Op& op) { tape.contribute(op.inputs[0], dy_of(tape, op)); }

void vary(Tape& tape, const Op& op) { adjoint(tape, op, OpKind::all_reduce, op.get<Collective>()); }

void own_part(Tape& tape, const Op& op) {
  adjoint(tape, op, OpKind::all_gather, op.get<Collective>());
}

void all_gather(Tape& tape, const Op& op) {
  if (op.get<Collective>().used_alike) return by<OpKind::own_part>(tape, op);
  adjoint(tape, op, OpKind::reduce_scatter, op.get<Collective>());
}

void reduce_scatter(Tape& tape, const Op& op) {
  adjoint(tape, op, OpKind::all_gather, op.get<Collective>());
}

void all_to_all(Tape& tape, const Op& op) {
  Collective back = op.get<Collective>();
  std::swap(back.split_dim, back.join_dim);
  adjoint(tape, op, OpKind::all_to_all, back);
}

void exchange_rows(Tape& tape, const Op& op) {
  const ValueIds read{dy_of(tape, op), op.inputs[2], op.inputs[1]};
  tape.flow({op.inputs[0]}, {OpKind::exchange_rows, read, {}, op.attributes, {}, Stream::model});
}

}  // namespace gradient_rule

}  // namespace meshwright
