#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

// Statistics are in fp32 whatever the activations' type. Features are [..., head, width] here.

Tensor by_head(const KernelCall& call, const Tensor& x) {
  return x.unflatten(-1, {-1, call.op.get<Norm>().width});
}

Tensor broadcast(const Tensor& weight) { return weight.view({weight.size(0), 1, 1, 1, -1}); }

Tensor centered(const KernelCall& call, const Tensor& input) {
  const Tensor x = by_head(call, input).to(at::kFloat);
  return call.op.get<Norm>().centered ? x - x.mean(-1, /*keepdim=*/true) : x;
}

}  // namespace

namespace kernels {

Tensors norm(const KernelCall& call) {
  const Tensor x = centered(call, call.in[0]);
  const Tensor rstd = at::rsqrt((x * x).mean(-1) + call.op.get<Norm>().eps);
  Tensor y = call.in_output_type(x * rstd.unsqueeze(-1));
  if (call.in.size() > 1) y = y * broadcast(call.in[1]);
  if (call.in.size() > 2) y = y + broadcast(call.in[2]);
  return {y.flatten(3), rstd};
}

Tensors norm_grad(const KernelCall& call) {
  const Tensor rstd = call.in[2].unsqueeze(-1);
  const Tensor normed = centered(call, call.in[1]) * rstd;
  Tensor dy = by_head(call, call.in[0]);
  if (call.in.size() > 3) dy = dy * broadcast(call.in[3]);
  const Tensor dnormed = centered(call, dy.flatten(3));
  const Tensor along = (dnormed * normed).mean(-1, /*keepdim=*/true);
  return {call.in_output_type(at::addcmul(dnormed, normed, along, -1).mul_(rstd)).flatten(3)};
}

Tensors norm_weight_grad(const KernelCall& call) {
  const Tensor normed = centered(call, call.in[1]) * call.in[2].unsqueeze(-1);
  call.updates[0].add_(normed.mul_(by_head(call, call.in[0])).sum({1, 2, 3}).unsqueeze(1));
  return {};
}

}  // namespace kernels

}  // namespace meshwright
