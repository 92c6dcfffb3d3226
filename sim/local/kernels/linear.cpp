#include <numeric>

#include "sim/local/kernels/kernel.h"

namespace meshwright {
namespace {

/// [rank, token, sample, feature] as one matrix for each rank.
Tensor as_matrices(const Tensor& x) { return x.flatten(1, 2); }

Tensor times(const Tensor& x, const Tensor& matrices) {
  return at::bmm(as_matrices(x), matrices).unflatten(1, {x.size(1), x.size(2)});
}

Tensors linear(const KernelCall& call) {
  const Tensor y = times(call.in[0], call.in[1].mT());
  return {call.in.size() > 2 ? y + call.in[2].unsqueeze(1) : y};
}

Tensors linear_grad(const KernelCall& call) { return {times(call.in[0], call.in[1])}; }

Tensors linear_weight_grad(const KernelCall& call) {
  call.updates[0].add_(at::bmm(as_matrices(call.in[0]).mT(), as_matrices(call.in[1])));
  return {};
}

/// Each rank's groups of rows, and last the padding that follows them.
Tensors groups_of(const Tensor& x, const Tensor& counts, int64_t rank) {
  const int64_t* first = counts.const_data_ptr<int64_t>() + rank * counts.size(1);
  std::vector<int64_t> sizes(first, first + counts.size(1));
  sizes.push_back(x.size(0) - std::reduce(sizes.begin(), sizes.end()));
  return x.split_with_sizes(sizes);
}

Tensor times_each(const Tensor& x, const Tensor& matrices, const Tensor& counts) {
  const Tensors inputs = x.unbind();
  const Tensors stacks = matrices.unbind();
  Tensors results;
  for (int64_t rank = 0; rank < x.size(0); ++rank) {
    const Tensors groups = groups_of(inputs[rank], counts, rank);
    const Tensors own = stacks[rank].unbind();
    for (size_t i = 0; i < own.size(); ++i)
      results.push_back(at::mm(groups[i].flatten(0, 1), own[i]));
    results.push_back(x.new_zeros({groups.back().size(0) * x.size(2), matrices.size(-1)}));
  }
  return at::cat(results).unflatten(0, x.sizes().slice(0, 3));
}

Tensors grouped_linear(const KernelCall& call) {
  return {times_each(call.in[0], call.in[1].mT(), call.in[2])};
}

Tensors grouped_linear_grad(const KernelCall& call) {
  return {times_each(call.in[0], call.in[1], call.in[2])};
}

Tensors grouped_weight_grad(const KernelCall& call) {
  for (int64_t rank = 0; rank < call.in[0].size(0); ++rank) {
    const Tensors dy = groups_of(call.in[0][rank], call.in[2], rank);
    const Tensors x = groups_of(call.in[1][rank], call.in[2], rank);
    const Tensors totals = call.updates[0][rank].unbind();
    for (size_t i = 0; i < totals.size(); ++i) {
      if (x[i].size(0) > 0) totals[i].add_(at::mm(dy[i].flatten(0, 1).t(), x[i].flatten(0, 1)));
    }
  }
  return {};
}

Tensors vector(const KernelCall& call) { return {call.in[0].unsqueeze(1).clone()}; }

/// The bias of a norm over heads is shorter than the features, and serves each head.
Tensors vector_weight_grad(const KernelCall& call) {
  const Tensor& total = call.updates[0];
  total.add_(call.in[0].reshape({total.size(0), -1, total.size(-1)}).sum(1, true, at::kFloat));
  return {};
}

Tensor rank_rows(const Tensor& ids) {
  return at::arange(ids.size(0), ids.options()).view({-1, 1, 1});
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

}  // namespace

void add_linear_kernels(KernelTable& table) {
  table[OpKind::linear] = linear;
  table[OpKind::linear_grad] = linear_grad;
  table[OpKind::linear_weight_grad] = linear_weight_grad;
  table[OpKind::grouped_linear] = grouped_linear;
  table[OpKind::grouped_linear_grad] = grouped_linear_grad;
  table[OpKind::grouped_weight_grad] = grouped_weight_grad;
  table[OpKind::vector] = vector;
  table[OpKind::vector_weight_grad] = vector_weight_grad;
  table[OpKind::embed] = embed;
  table[OpKind::embed_weight_grad] = embed_weight_grad;
}

}  // namespace meshwright
