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

/// MAGI-2's number. Each round normalises the columns, then the rows.
constexpr int kSinkhornRounds = 20;

int64_t normalised_dim(size_t step) { return step % 2 == 0 ? -2 : -1; }

/// The matrices before the first normalisation, and after each.
Tensors sinkhorn_steps(const KernelCall& call, const Tensor& logits) {
  Tensors steps{
      at::softmax(logits, -1, at::kFloat).unflatten(-1, {call.op.get<Count>().value, -1})};
  for (size_t i = 0; i < size_t{2} * kSinkhornRounds; ++i) {
    steps.push_back(steps.back() / steps.back().sum(normalised_dim(i), /*keepdim=*/true));
  }
  return steps;
}

constexpr double kQuickGeluSlope = 1.702;

Tensor activation(Function function, const Tensor& x) {
  switch (function) {
    case Function::silu: return at::silu(x);
    case Function::gelu: return at::gelu(x, "tanh");
    case Function::sigmoid: return at::sigmoid(x);
    case Function::rsqrt: return at::rsqrt(x);
    case Function::exact_gelu: return at::gelu(x);
    case Function::quick_gelu: return x * at::sigmoid(kQuickGeluSlope * x);
    case Function::tanh: return at::tanh(x);
    case Function::squared_relu: return at::relu(x).square();
    case Function::softplus: return at::softplus(x);
    case Function::identity: return x.clone();
    case Function::exp: break;
  }
  return at::exp(x);
}

Tensor activation_grad(Function function, const Tensor& dy, const Tensor& x) {
  switch (function) {
    case Function::silu: return at::silu_backward(dy, x);
    case Function::gelu: return at::gelu_backward(dy, x, "tanh");
    case Function::sigmoid: return at::sigmoid_backward(dy, at::sigmoid(x));
    case Function::rsqrt: return -0.5 * dy * x.pow(-1.5);
    case Function::exact_gelu: return at::gelu_backward(dy, x);
    case Function::quick_gelu: return at::silu_backward(dy, kQuickGeluSlope * x);
    case Function::tanh: return at::tanh_backward(dy, at::tanh(x));
    case Function::squared_relu: return 2 * dy * at::relu(x);
    case Function::softplus: return dy * at::sigmoid(x);
    case Function::identity: return dy.clone();
    case Function::exp: break;
  }
  return dy * at::exp(x);
}

Tensor gate_of(const Gating& gating, const Tensor& x) {
  return gating.limit > 0 ? x.clamp_max(gating.limit) : x;
}

Tensor up_of(const Gating& gating, const Tensor& x) {
  const Tensor within = gating.limit > 0 ? x.clamp(-gating.limit, gating.limit) : x;
  return gating.offset != 0 ? within + gating.offset : within;
}

}  // namespace

namespace kernels {

Tensors add(const KernelCall& call) { return {fitted(call, call.in[0] + call.in[1])}; }

Tensors multiply(const KernelCall& call) { return {fitted(call, call.in[0] * call.in[1])}; }

Tensors scale(const KernelCall& call) {
  const auto [factor, offset] = call.op.get<Affine>();
  return {fitted(call, call.in[0]) * factor + offset};
}

Tensors swiglu(const KernelCall& call) {
  const auto& gating = call.op.get<Gating>();
  return {activation(gating.function, gate_of(gating, call.in[0])) * up_of(gating, call.in[1])};
}

Tensors swiglu_grad(const KernelCall& call) {
  const auto& gating = call.op.get<Gating>();
  const Tensor& dy = call.in[0];
  const Tensor gate = gate_of(gating, call.in[1]);
  Tensor dgate = activation_grad(gating.function, dy * up_of(gating, call.in[2]), gate);
  Tensor dup = activation(gating.function, gate).mul_(dy);
  if (gating.limit > 0) {
    dgate.mul_(call.in[1] <= gating.limit);
    dup.mul_(call.in[2].abs() <= gating.limit);
  }
  return {dgate, dup};
}

Tensors activate(const KernelCall& call) {
  return {activation(call.op.get<Function>(), call.in[0])};
}

Tensors activate_grad(const KernelCall& call) {
  return {activation_grad(call.op.get<Function>(), call.in[0], call.in[1])};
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
