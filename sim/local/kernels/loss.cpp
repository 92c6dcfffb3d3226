#include "sim/local/kernels/reference.h"

// Stats are [rank, member, 2, token, sample]: for each member's part of the vocabulary, the
// log-sum-exp of its logits, and the label's logit if the label is in that part (else 0).
namespace meshwright {
namespace {

Tensor lse_of(const Tensor& stats) { return stats.select(2, 0); }
Tensor picked_of(const Tensor& stats) { return stats.select(2, 1); }

}  // namespace

namespace kernels {

Tensors logit_stats(const KernelCall& call) {
  const Tensor logits = call.in[0].to(at::kFloat);
  const auto [column, own] = call.in_window(call.in[1]);
  const Tensor picked = logits.gather(-1, column.unsqueeze(-1)).squeeze(-1) * own;
  return {at::stack({at::logsumexp(logits, -1), picked}, 1).unsqueeze(1)};
}

Tensors logit_stats_grad(const KernelCall& call) {
  const auto by_token = [](const Tensor& stat) { return stat.squeeze(1).unsqueeze(-1); };
  const auto [column, own] = call.in_window(call.in[2]);
  Tensor dlogits = (call.in[1] - by_token(lse_of(call.in[3]))).exp_();
  dlogits.mul_(by_token(lse_of(call.in[0])));
  dlogits.scatter_add_(-1, column.unsqueeze(-1),
                       by_token(picked_of(call.in[0])) * own.unsqueeze(-1));
  return {dlogits.to(call.in[1].dtype())};
}

Tensors cross_entropy(const KernelCall& call) {
  const Tensor losses = at::logsumexp(lse_of(call.in[0]), 1) - picked_of(call.in[0]).sum(1);
  return {(losses * call.in[1].ne(kMaskedLabel)).sum({1, 2}) / call.in[2]};
}

Tensors cross_entropy_grad(const KernelCall& call) {
  const Tensor scale = (call.in[0] / call.in[3]).view({-1, 1, 1});
  const Tensor weight = (call.in[2].ne(kMaskedLabel) * scale).unsqueeze(1);
  const Tensor share = at::softmax(lse_of(call.in[1]), 1);
  return {at::stack({share * weight, -weight.expand_as(share)}, 2)};
}

Tensors squared_error(const KernelCall& call) {
  return {(call.in[0].to(at::kFloat) - call.in[1]).square().sum({1, 2, 3}) / call.in[2]};
}

Tensors squared_error_grad(const KernelCall& call) {
  const Tensor scale = (2 * call.in[0] / call.in[3]).view({-1, 1, 1, 1});
  return {call.in_output_type((call.in[1] - call.in[2]) * scale)};
}

}  // namespace kernels

}  // namespace meshwright
