#include <algorithm>

#include "sim/local/kernels/reference.h"

namespace meshwright::kernels {

/// Of more tokens than there are slots, the later ones would overwrite the earlier.
Tensors store(const KernelCall& call) {
  const Tensor& x = call.in[0];
  const Tensor& cache = call.updates[0];
  const int64_t slots = cache.size(1);
  for (int64_t token = std::max<int64_t>(0, x.size(1) - slots); token < x.size(1);) {
    const int64_t slot = (call.op.get<Count>().value + token) % slots;
    const int64_t count = std::min(x.size(1) - token, slots - slot);
    cache.narrow(1, slot, count).copy_(x.narrow(1, token, count));
    token += count;
  }
  return {};
}

Tensors head_linear(const KernelCall& call) {
  const auto& [summed, rows, heads] = call.op.get<Selection>();
  Tensor matrices = call.in[1]
                        .unflatten(1, {heads, -1})
                        .narrow(2, rows.front().offset.largest(), rows.front().length.largest());
  if (summed == 1) matrices = matrices.mT();
  const Tensor x = call.in[0].unflatten(-1, {heads, -1});
  const int64_t taken = matrices.size(2);
  const Tensor product = at::einsum("rtbhi,rhio->rtbho", {x.narrow(-1, 0, taken), matrices});
  const int64_t width = call.cohort.sizes(call.output()).back() / heads;
  return {at::cat({product, x.narrow(-1, taken, width - product.size(-1))}, -1).flatten(3)};
}

/// The other ranks' routes follow as padding, so that no size depends on the data.
Tensors own_routes(const KernelCall& call) {
  const int64_t experts = call.cohort.sizes(call.block.values[call.op.outputs[1]]).back();
  const auto [index, is_own] = call.in_window(call.in[0].flatten(1));
  const Tensor keys = index.masked_fill(is_own.logical_not(), experts);
  const Tensor counts = at::zeros({keys.size(0), experts + 1}, keys.options())
                            .scatter_add_(1, keys, at::ones_like(keys));
  return {keys.argsort(/*stable=*/true, 1), counts.narrow(1, 0, experts).contiguous()};
}

}  // namespace meshwright::kernels
