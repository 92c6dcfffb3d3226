#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Keeps a sum of sigmoids from being zero, as in DeepSeek-V3.
constexpr double kTiny = 1e-20;

Tensor scores_of(const Experts& experts, const Tensor& logits) {
  const Tensor x = logits.to(at::kFloat);
  return experts.scoring == Scoring::softmax ? at::softmax(x, -1) : at::sigmoid(x);
}

/// The indices of the best `count`, and the lead of the last of them over the next.
std::pair<Tensor, Tensor> best_of(const Tensor& scores, int64_t count) {
  const auto [values, indices] = at::constant_pad_nd(scores, {0, 1}, -kInfinity).topk(count + 1);
  return {indices.narrow(-1, 0, count).contiguous(),
          values.select(-1, count - 1) - values.select(-1, count)};
}

/// A group of experts is ranked by its best two.
std::pair<Tensor, Tensor> contest(const KernelCall& call) {
  const auto& experts = call.op.get<Experts>();
  Tensor scores = scores_of(experts, call.in[0].detach());
  if (experts.biased) {
    // Each equal run of tokens is a head, with a row of its own.
    const Tensor bias = call.in[1].unsqueeze(2).unsqueeze(2);
    scores = (scores.unflatten(1, {bias.size(1), -1}) + bias).flatten(1, 2);
  }
  if (experts.top_groups >= experts.groups) return best_of(scores, experts.top_k);

  scores = scores.unflatten(-1, {experts.groups, -1});
  const Tensor ranking = std::get<0>(scores.topk(std::min<int64_t>(2, scores.size(-1)))).sum(-1);
  const auto [groups, group_margin] = best_of(ranking, experts.top_groups);
  const Tensor barred = at::full_like(ranking, -kInfinity).scatter_(-1, groups, 0);
  const auto [choices, margin] = best_of((scores + barred.unsqueeze(-1)).flatten(3), experts.top_k);
  return {choices, at::minimum(margin, group_margin)};
}

/// The index of `call`, into all ranks' rows laid end to end.
Tensor flat_index(const KernelCall& call, int64_t rows) {
  const Tensor& index = call.in[1];
  const Tensor first = at::arange(index.size(0), index.options()).unsqueeze(1) * rows;
  return (index.div(call.op.get<Count>().value, "floor") + first).flatten();
}

}  // namespace

Tensor choice_margin(const KernelCall& call) { return contest(call).second; }

namespace kernels {

Tensors choose(const KernelCall& call) { return {contest(call).first}; }

Tensors route(const KernelCall& call) {
  const auto& experts = call.op.get<Experts>();
  Tensor chosen = scores_of(experts, call.in[0]).gather(-1, call.in[1]);
  if (experts.normalize) chosen = chosen / (chosen.sum(-1, /*keepdim=*/true) + kTiny);
  return {call.in_output_type(chosen * experts.scale)};
}

Tensors route_grad(const KernelCall& call) {
  const auto& experts = call.op.get<Experts>();
  const auto dot = [](const Tensor& a, const Tensor& b) {
    return (a * b).sum(-1, /*keepdim=*/true);
  };
  const Tensor scores = scores_of(experts, call.in[1]);
  Tensor dchosen = call.in[0].to(at::kFloat) * experts.scale;
  if (experts.normalize) {
    const Tensor chosen = scores.gather(-1, call.in[2]);
    const Tensor sum = chosen.sum(-1, /*keepdim=*/true) + kTiny;
    dchosen = (dchosen - dot(dchosen, chosen / sum)) / sum;
  }
  const Tensor dscores = at::zeros_like(scores).scatter_(-1, call.in[2], dchosen);
  const bool softmax = experts.scoring == Scoring::softmax;
  return {call.in_output_type(scores *
                              (softmax ? dscores - dot(dscores, scores) : dscores * (1 - scores)))};
}

/// Destinations are numbered by `ep` index, then `etp` index, then expert.
Tensors sort_routes(const KernelCall& call) {
  const auto& to = call.op.get<Destinations>();
  const Tensor& choices = call.in[0];
  const int64_t ranks = choices.size(0);
  const int64_t local = to.experts / to.ep;
  const auto along = [&](int64_t size) { return at::arange(size, choices.options()).unsqueeze(1); };
  const Tensor experts =
      (choices.view({ranks, to.heads, -1}) + along(to.heads) * to.experts).view({ranks, 1, -1});
  const Tensor skipped = experts.div(local, "floor") * (to.etp - 1) + along(to.etp);
  const Tensor keys = (experts + skipped * local).flatten(1);
  const Tensor counts = at::zeros({ranks, to.heads * to.experts * to.etp}, keys.options());
  return {keys.argsort(/*stable=*/true, 1) % experts.size(2),
          counts.scatter_add_(1, keys, at::ones_like(keys))};
}

Tensors regroup(const KernelCall& call) {
  const Tensor counts = call.in[0].unflatten(1, {call.op.get<Count>().value, -1});
  const auto count = counts.accessor<int64_t, 3>();
  const int64_t rows = rows_for(call.in[0]);
  const Tensor order = at::empty({counts.size(0), rows},
                                 call.cohort.options({.dtype = DType::int64, .on_host = true}));
  const Tensor ends = call.in[0].cumsum(1).view_as(counts);
  const auto end = ends.accessor<int64_t, 3>();
  for (int64_t rank = 0; rank < counts.size(0); ++rank) {
    int64_t* const first = order.data_ptr<int64_t>() + rank * rows;
    int64_t* next = first;
    for (int64_t expert = 0; expert < counts.size(2); ++expert) {
      for (int64_t sender = 0; sender < counts.size(1); ++sender) {
        const int64_t length = count[rank][sender][expert];
        std::iota(next, next + length, end[rank][sender][expert] - length);
        next += length;
      }
    }
    std::iota(next, first + rows, next - first);  // Padding stays where it is.
  }
  return {order.to(call.cohort.device, /*non_blocking=*/true), counts.sum(1)};
}

Tensors pick_rows(const KernelCall& call) {
  const int64_t width = call.cohort.sizes(call.output()).back();
  const Tensor rows = call.in[0].reshape({-1, width});
  const int64_t ranks = call.in[0].size(0);
  return {rows.index_select(0, flat_index(call, rows.size(0) / ranks)).view({ranks, -1, 1, width})};
}

Tensors add_rows(const KernelCall& call) {
  const Tensor& y = call.in[0];
  const bool permutes = call.output().shape[0].depends_on_data();
  const std::vector<int64_t> sizes = permutes ? y.sizes().vec() : call.cohort.sizes(call.output());
  const Tensor rows = at::zeros(sizes, y.options()).view({-1, y.size(-1)});
  return {
      rows.index_add(0, flat_index(call, rows.size(0) / y.size(0)), y.flatten(0, 2)).view(sizes)};
}

}  // namespace kernels

}  // namespace meshwright
