#include <utility>

#include "sim/local/kernels/reference.h"

// The weights are one token, with the taps of each feature side by side. The last tap meets the
// token itself. Sums are in fp32.
namespace meshwright {
namespace {

/// [rank, 1, 1, feature, tap].
Tensor taps_of(const Tensor& weights, const Tensor& x) {
  return weights.to(at::kFloat).unflatten(-1, {x.size(-1), -1});
}

Tensor after_zeros(const Tensor& x, int64_t tokens) {
  return at::constant_pad_nd(x, {0, 0, 0, 0, tokens, 0});
}

/// `history` starts with the tokens before the first. `bias` may be undefined.
Tensor sum_of_taps(const Tensor& history, const Tensor& taps, const Tensor& bias) {
  const int64_t tokens = history.size(1) - taps.size(-1) + 1;
  Tensor sum = history.narrow(1, 0, tokens) * taps.select(-1, 0);
  for (int64_t tap = 1; tap < taps.size(-1); ++tap) {
    sum = sum + history.narrow(1, tap, tokens) * taps.select(-1, tap);
  }
  return bias.defined() ? sum + bias : sum;
}

/// The op's `Function`, or its gradient.
Tensor pointwise(KernelFunction& kernel, KernelCall call, Tensors inputs) {
  call.in = std::move(inputs);
  return kernel(call).front();
}

}  // namespace

namespace kernels {

Tensors convolve(const KernelCall& call) {
  const Tensor& x = call.in[0];
  const Tensor taps = taps_of(call.in[1], x);
  const int64_t past = taps.size(-1) - 1;
  const bool resumes = call.op.outputs.size() > 1;
  const Tensor history = resumes ? at::cat({call.in.back(), x}, 1) : after_zeros(x, past);
  const Tensor bias = call.in.size() > (resumes ? 3U : 2U) ? call.in[2] : Tensor();
  const Tensor y = pointwise(activate, call, {sum_of_taps(history, taps, bias)});
  Tensors results{call.in_output_type(y)};
  if (resumes) results.push_back(history.narrow(1, x.size(1), past).clone());
  return results;
}

Tensors convolve_grad(const KernelCall& call) {
  const Tensor& x = call.in[1];
  const Tensor taps = taps_of(call.in[2], x);
  const int64_t past = taps.size(-1) - 1;
  const Tensor history = after_zeros(x, past);
  const Tensor bias = call.in.size() > 3 ? call.in[3] : Tensor();
  const Tensor dsum =
      pointwise(activate_grad, call, {call.in[0].to(at::kFloat), sum_of_taps(history, taps, bias)});
  const Tensor dhistory = at::zeros_like(history, at::kFloat);
  Tensors dtaps;
  for (int64_t tap = 0; tap <= past; ++tap) {
    dhistory.narrow(1, tap, x.size(1)).addcmul_(dsum, taps.select(-1, tap));
    dtaps.push_back((dsum * history.narrow(1, tap, x.size(1))).sum({1, 2}, /*keepdim=*/true));
  }
  Tensors gradients{dhistory.narrow(1, past, x.size(1)), at::stack(dtaps, -1).flatten(3)};
  if (bias.defined()) gradients.push_back(dsum.sum({1, 2}, /*keepdim=*/true));
  for (Tensor& gradient : gradients) gradient = call.in_output_type(gradient).contiguous();
  return gradients;
}

}  // namespace kernels

}  // namespace meshwright
