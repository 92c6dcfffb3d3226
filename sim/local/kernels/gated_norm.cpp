#include "sim/local/kernels/reference.h"

// Tensors here are in fp32, as [..., head, width]. The weights are one token, with those of one
// head or of all.
namespace meshwright {
namespace {

Tensors inputs_by_head(const KernelCall& call) {
  Tensors all;
  all.reserve(call.in.size());
  for (const Tensor& input : call.in) {
    all.push_back(input.to(at::kFloat).unflatten(-1, {-1, call.op.get<Norm>().width}));
  }
  return all;
}

Tensor inverse_rms(const KernelCall& call, const Tensor& x) {
  return at::rsqrt((x * x).mean(-1, /*keepdim=*/true) + call.op.get<Norm>().eps);
}

}  // namespace

namespace kernels {

Tensors gated_norm(const KernelCall& call) {
  const Tensors in = inputs_by_head(call);
  const Tensor gated = in[0] * at::silu(in[1]);
  const Tensor scale = inverse_rms(call, call.op.kind == OpKind::gate_and_norm ? gated : in[0]);
  return {call.in_output_type((gated * scale * in[2]).flatten(3))};
}

Tensors gated_norm_grad(const KernelCall& call) {
  const Tensors in = inputs_by_head(call);
  const Tensor& x = in[1];
  const Tensor gate = at::silu(in[2]);
  const Tensor gated = x * gate;
  const bool gate_first = call.op.kind == OpKind::gate_and_norm_grad;
  const Tensor& measured = gate_first ? gated : x;
  const Tensor scale = inverse_rms(call, measured);

  Tensor dgated = in[0] * in[3] * scale;
  const Tensor dmeasured = -measured * scale.square() * (dgated * gated).mean(-1, /*keepdim=*/true);
  if (gate_first) dgated += dmeasured;
  Tensors gradients{gate_first ? dgated * gate : dgated * gate + dmeasured,
                    at::silu_backward(dgated * x, in[2]),
                    (in[0] * gated * scale).sum_to_size(in[3].sizes())};
  for (Tensor& gradient : gradients) gradient = call.in_output_type(gradient.flatten(3));
  return gradients;
}

}  // namespace kernels

}  // namespace meshwright
