#include "sim/local/kernels/reference.h"

namespace meshwright::kernels {

Tensors fill(const KernelCall& call) {
  const Value& output = call.output();
  return {at::full(call.cohort.sizes(output), call.op.get<Scalar>().value,
                   call.cohort.options(output))};
}

/// A mask that no kernel reads needs no memory here.
Tensors reserve(const KernelCall& call) {
  const Value& output = call.output();
  return {at::empty({}, call.cohort.options(output)).expand(call.cohort.sizes(output))};
}

Tensors cast(const KernelCall& call) {
  return {at::empty(call.in[0].sizes(), call.cohort.options(call.output())).copy_(call.in[0])};
}

Tensors divide(const KernelCall& call) {
  call.updates[0].view({call.in[0].size(0), -1}).div_(call.in[0].unsqueeze(1));
  return {};
}

Tensors accumulate(const KernelCall& call) {
  call.updates[0].add_(call.in[0]);
  return {};
}

Tensors sum_squares(const KernelCall& call) {
  call.updates[0].add_(call.in[0].square().sum(1), call.op.get<Scalar>().value);
  return {};
}

Tensors clip(const KernelCall& call) {
  const Tensor factor = call.cohort.optimizer.max_norm / (call.in[0].sqrt() + kClipEpsilon);
  call.updates[0].mul_(factor.clamp_max(1).unsqueeze(1));
  return {};
}

Tensors adamw(const KernelCall& call) {
  const Optimizer& optimizer = call.cohort.optimizer;
  const Tensors& state = call.updates;
  const Tensor step = at::full({}, call.cohort.step + 1, state[0].options());
  at::_fused_adamw_(state[0], call.in[0], state[1], state[2], {}, step, optimizer.lr,
                    optimizer.beta1, optimizer.beta2, optimizer.weight_decay, optimizer.eps,
                    /*amsgrad=*/false, /*maximize=*/false);
  return {};
}

}  // namespace meshwright::kernels
