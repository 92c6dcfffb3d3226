#include <numeric>

#include "planner/ir/op_work.h"
#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// [rank, token, sample, feature] as one matrix for each rank.
Tensor as_matrices(const Tensor& x) { return x.flatten(1, 2); }

Tensor times(const Tensor& x, const Tensor& matrices) {
  return batched_product(as_matrices(x), matrices).unflatten(1, {x.size(1), x.size(2)});
}

/// The weights of a forward GEMM, or of an input's gradient, as one matrix for each rank or group.
Tensor weights_of(const KernelCall& call, size_t first) {
  return joined(call.in, first, projections_of(call.op), -2);
}

Tensor gradients_of(const KernelCall& call) {
  return joined(call.in, 0, projections_of(call.op), -1);
}

/// Adds to each of `totals` its rows of `product`.
void add_rows_to(const Tensors& totals, const Tensor& product) {
  int64_t first = 0;
  for (const Tensor& total : totals) {
    total.add_(product.narrow(-2, first, total.size(-2)));
    first += total.size(-2);
  }
}

/// Each rank's groups of rows, and last the padding that follows them.
Tensors groups_of(const Tensor& x, const Tensor& counts, int64_t rank) {
  const int64_t* first = counts.const_data_ptr<int64_t>() + rank * counts.size(1);
  std::vector<int64_t> sizes(first, first + counts.size(1));
  sizes.push_back(x.size(0) - std::reduce(sizes.begin(), sizes.end()));
  return x.split_with_sizes(sizes);
}

Tensor times_each(const Tensor& x, const Tensor& matrices, const Tensor& counts,
                  const Tensor& biases = {}) {
  const Tensors inputs = x.unbind();
  const Tensors stacks = matrices.unbind();
  Tensors results;
  for (int64_t rank = 0; rank < x.size(0); ++rank) {
    const Tensors groups = groups_of(inputs[rank], counts, rank);
    const Tensors own = stacks[rank].unbind();
    for (int64_t i = 0; i < std::ssize(own); ++i) {
      const Tensor rows = groups[i].flatten(0, 1);
      results.push_back(biases.defined() ? at::addmm(biases[rank][i], rows, own[i])
                                         : at::mm(rows, own[i]));
    }
    results.push_back(x.new_zeros({groups.back().size(0) * x.size(2), matrices.size(-1)}));
  }
  return at::cat(results).unflatten(0, x.sizes().slice(0, 3));
}

Tensor rank_rows(const Tensor& ids) {
  return at::arange(ids.size(0), ids.options()).view({-1, 1, 1});
}

}  // namespace

namespace kernels {

Tensors linear(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  const Tensor y = times(call.in[0], weights_of(call, 1).mT());
  const bool has_bias = call.in.size() > 1 + count;
  return by_projection(call, has_bias ? y + joined(call.in, 1 + count, count, -1).unsqueeze(1) : y);
}

Tensors linear_grad(const KernelCall& call) {
  return {times(gradients_of(call), weights_of(call, projections_of(call.op)))};
}

Tensors linear_weight_grad(const KernelCall& call) {
  add_rows_to(call.updates,
              batched_product(as_matrices(gradients_of(call)).mT(), as_matrices(call.in.back())));
  return {};
}

Tensors grouped_linear(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  const Tensor biases =
      call.in.size() > 2 + count ? joined(call.in, 1 + count, count, -1) : Tensor();
  return by_projection(call,
                       times_each(call.in[0], weights_of(call, 1).mT(), call.in.back(), biases));
}

Tensors grouped_linear_grad(const KernelCall& call) {
  const Tensor weights = weights_of(call, projections_of(call.op));
  return {times_each(gradients_of(call), weights, call.in.back())};
}

Tensors grouped_weight_grad(const KernelCall& call) {
  const Tensor gradients = gradients_of(call);
  for (int64_t rank = 0; rank < gradients.size(0); ++rank) {
    const Tensors dy = groups_of(gradients[rank], call.in.back(), rank);
    const Tensors x = groups_of(call.in[call.updates.size()][rank], call.in.back(), rank);
    for (int64_t i = 0; i < call.updates[0].size(1); ++i) {
      if (x[i].size(0) == 0) continue;
      Tensors totals;
      totals.reserve(call.updates.size());
      for (const Tensor& total : call.updates) totals.push_back(total[rank][i]);
      add_rows_to(totals, at::mm(dy[i].flatten(0, 1).t(), x[i].flatten(0, 1)));
    }
  }
  return {};
}

Tensors vector(const KernelCall& call) { return {call.in[0].unsqueeze(1).clone()}; }

/// The bias of a norm over heads is shorter than the features, and serves each head.
Tensors vector_weight_grad(const KernelCall& call) {
  const Tensor& total = call.updates[0];
  if (call.in.size() == 1) {
    total.add_(call.in[0].reshape({total.size(0), -1, total.size(-1)}).sum(1, true, at::kFloat));
    return {};
  }
  for (int64_t rank = 0; rank < total.size(0); ++rank) {
    const Tensors dy = groups_of(call.in[0][rank], call.in[1], rank);
    for (int64_t i = 0; i < total.size(1); ++i)
      total[rank][i].add_(dy[i].sum(at::IntArrayRef{0, 1}, false, at::kFloat));
  }
  return {};
}

/// A rank gives zeros for the tokens of other ranks; the sum over `tp` then completes them.
Tensors embed(const KernelCall& call) {
  const auto [rows, own] = call.in_window(call.in[0]);
  return {call.in[1].index({rank_rows(rows), rows}) * own.unsqueeze(-1)};
}

Tensors embed_weight_grad(const KernelCall& call) {
  const auto [rows, own] = call.in_window(call.in[1]);
  const Tensor dy = call.in[0].to(at::kFloat) * own.unsqueeze(-1);
  call.updates[0].index_put_({rank_rows(rows), rows}, dy, /*accumulate=*/true);
  return {};
}

}  // namespace kernels

}  // namespace meshwright
