#include <ranges>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// Sums or broadcasts `x` to the shape of the result. Rows that depend on the data stay as they
/// are.
Tensor fitted(const KernelCall& call, const Tensor& x) {
  const Value& output = call.output();
  std::vector<int64_t> sizes = call.cohort.sizes(output);
  std::vector<int64_t> summed;
  for (int64_t dim = 1; dim < x.dim(); ++dim) {
    if (output.shape[dim - 1].depends_on_data()) sizes[dim] = x.size(dim);
    if (sizes[dim] < x.size(dim)) summed.push_back(dim);
  }
  const Tensor sum = summed.empty() ? x : x.sum(summed, /*keepdim=*/true, at::kFloat);
  return call.in_output_type(sum).expand(sizes).contiguous();
}

/// MAGI-2's number. Each round normalises the rows, then the columns.
constexpr int kSinkhornRounds = 20;

int64_t normalised_dim(size_t step) { return step % 2 == 0 ? -1 : -2; }

/// The matrices before the first normalisation, and after each.
Tensors sinkhorn_steps(const KernelCall& call, const Tensor& logits) {
  Tensors steps{
      at::softmax(logits, -1, at::kFloat).unflatten(-1, {call.op.get<Count>().value, -1})};
  for (size_t i = 0; i < size_t{2} * kSinkhornRounds; ++i) {
    steps.push_back(steps.back() / steps.back().sum(normalised_dim(i), /*keepdim=*/true));
  }
  return steps;
}

}  // namespace

namespace kernels {

Tensors add(const KernelCall& call) { return {fitted(call, call.in[0] + call.in[1])}; }

Tensors multiply(const KernelCall& call) { return {fitted(call, call.in[0] * call.in[1])}; }

Tensors scale(const KernelCall& call) {
  const auto [factor, offset] = call.op.get<Affine>();
  return {fitted(call, call.in[0]) * factor + offset};
}

Tensors swiglu(const KernelCall& call) { return {at::silu(call.in[0]) * call.in[1]}; }

Tensors swiglu_grad(const KernelCall& call) {
  const Tensor& dy = call.in[0];
  const Tensor& gate = call.in[1];
  return {at::silu_backward(dy * call.in[2], gate), at::silu(gate).mul_(dy)};
}

Tensors activate(const KernelCall& call) {
  const Tensor& x = call.in[0];
  switch (call.op.get<Function>()) {
    case Function::silu: return {at::silu(x)};
    case Function::gelu: return {at::gelu(x, "tanh")};
    case Function::sigmoid: return {at::sigmoid(x)};
    default: return {at::rsqrt(x)};
  }
}

Tensors activate_grad(const KernelCall& call) {
  const Tensor& dy = call.in[0];
  const Tensor& x = call.in[1];
  switch (call.op.get<Function>()) {
    case Function::silu: return {at::silu_backward(dy, x)};
    case Function::gelu: return {at::gelu_backward(dy, x, "tanh")};
    case Function::sigmoid: return {at::sigmoid_backward(dy, at::sigmoid(x))};
    default: return {-0.5 * dy * x.pow(-1.5)};
  }
}

Tensors mix(const KernelCall& call) {
  const auto& shapes = call.op.get<Mix>();
  const Tensor a = call.in[0].unflatten(-1, {shapes.a_rows, -1});
  const Tensor b = call.in[1].unflatten(-1, {shapes.b_rows, -1});
  return {at::matmul(shapes.transpose_a ? a.mT() : a, shapes.transpose_b ? b.mT() : b).flatten(3)};
}

Tensors sinkhorn(const KernelCall& call) {
  return {call.in_output_type(sinkhorn_steps(call, call.in[0]).back().flatten(3))};
}

/// A factor common to a whole matrix changes nothing, so the softmax counts as a plain exponential.
Tensors sinkhorn_grad(const KernelCall& call) {
  const Tensors steps = sinkhorn_steps(call, call.in[1]);
  Tensor dy = call.in[0].to(at::kFloat).reshape_as(steps.back());
  for (const size_t i : std::views::iota(size_t{0}, steps.size() - 1) | std::views::reverse) {
    const int64_t dim = normalised_dim(i);
    dy =
        (dy - (dy * steps[i + 1]).sum(dim, /*keepdim=*/true)) / steps[i].sum(dim, /*keepdim=*/true);
  }
  return {call.in_output_type((dy * steps.front()).flatten(3))};
}

}  // namespace kernels

}  // namespace meshwright
