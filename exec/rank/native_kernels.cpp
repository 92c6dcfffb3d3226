#include "exec/rank/native_kernels.h"

#include <algorithm>
#include <optional>
#include <tuple>

namespace meshwright {
namespace {

Tensors embed_weight_grad(const KernelCall& call) {
  const auto [ids, own] = call.in_window(call.in[1]);
  const Tensor dy = (call.in[0] * own.unsqueeze(-1)).to(at::kFloat);
  call.updates[0][0].index_add_(0, ids.flatten(), dy.flatten(0, 2));
  return {};
}

Tensors attention(const KernelCall& call) {
  const auto& attention = call.op.get<Attention>();
  const bool is_plain = attention.window == 0 && attention.chunk == 0 && attention.soft_cap == 0 &&
                        attention.query_positions.empty() && attention.key_positions.empty();
  if (!is_plain && attention.paged) return reference(call);
  if (!is_plain)
    return (call.op.kind == OpKind::attention ? tiled_attention : tiled_attention_grad)(call);
  if (!has_fused_attention(call.in[0], attention.head_dim)) return reference(call);
  const auto here = [&](const LocalInt& value) {
    return value.on(call.cohort.mesh, call.cohort.ranks.front());
  };
  const AttentionMask mask{
      attention.head_dim, here(attention.keys),
      attention.causal,   here(attention.first_query),
      attention.scale,    call.cohort.job.runtime.attention == AttentionKernel::flash3};
  return (call.op.kind == OpKind::attention ? fused_attention : fused_attention_grad)(call.in,
                                                                                      mask);
}

// LibTorch fuses RMSNorm on CUDA only. LayerNorm's backward kernels want the mean, which the op
// does not save, so only its forward pass is fused.

bool fuses_rms_norm(const KernelCall& call) {
  return call.in[0].is_cuda() && !call.op.get<Norm>().centered;
}

Tensor by_head(const KernelCall& call, const Tensor& x) {
  return x.unflatten(-1, {-1, call.op.get<Norm>().width});
}

std::optional<Tensor> vector_at(const KernelCall& call, size_t index) {
  return index < call.in.size() ? std::optional(call.in[index].flatten()) : std::nullopt;
}

Tensors norm(const KernelCall& call) {
  const auto& [eps, width, centered] = call.op.get<Norm>();
  const Tensor x = by_head(call, call.in[0]);
  const auto results = [](const Tensor& y, const Tensor& rstd) {
    return Tensors{y.flatten(3), rstd.flatten(3).to(at::kFloat)};
  };
  if (centered) {
    const auto [y, mean, rstd] =
        at::native_layer_norm(x, width, vector_at(call, 1), vector_at(call, 2), eps);
    return results(y, rstd);
  }
  if (!fuses_rms_norm(call)) return reference(call);
  return std::apply(results, at::_fused_rms_norm(x, width, vector_at(call, 1), eps));
}

Tensors norm_grad(const KernelCall& call) {
  if (!fuses_rms_norm(call)) return reference(call);
  const Tensor x = by_head(call, call.in[1]);
  return {std::get<0>(at::_fused_rms_norm_backward(by_head(call, call.in[0]), x, x.size(-1),
                                                   call.in[2].unsqueeze(-1), vector_at(call, 3),
                                                   {true, false}))
              .flatten(3)};
}

Tensors norm_weight_grad(const KernelCall& call) {
  if (!fuses_rms_norm(call)) return reference(call);
  const Tensor x = by_head(call, call.in[1]);
  // The weight's gradient does not depend on the weight, of which only the shape is read.
  const Tensor weight = at::empty({x.size(-1)}, x.options());
  call.updates[0].add_(std::get<1>(at::_fused_rms_norm_backward(
      by_head(call, call.in[0]), x, x.size(-1), call.in[2].unsqueeze(-1), weight, {false, true})));
  return {};
}

// The logits and a gradient bucket are a rank's largest tensors. Their reference kernels run on one
// piece at a time, so that no temporary is as large.

/// In elements: within the cache on a CPU, and enough to hide a launch on a GPU.
int64_t piece_size(const Tensor& x) { return int64_t{1} << (x.is_cpu() ? 18 : 25); }

/// Runs the reference kernel on runs of tokens. `dims` says where each input, then the result, has
/// its tokens.
Tensors in_pieces(const KernelCall& call, const Tensor& logits,
                  std::initializer_list<int64_t> dims) {
  const int64_t tokens = logits.size(1);
  const int64_t length = std::max<int64_t>(1, piece_size(logits) / (logits.numel() / tokens));
  const Tensor result =
      at::empty(call.cohort.sizes(call.output()), call.cohort.options(call.output()));
  for (int64_t first = 0; first < tokens; first += length) {
    KernelCall piece = call;
    const int64_t* dim = dims.begin();
    for (Tensor& input : piece.in) input = input.slice(*dim++, first, first + length);
    result.slice(*dim, first, first + length).copy_(reference(piece).front());
  }
  return {result};
}

Tensors logit_stats(const KernelCall& call) { return in_pieces(call, call.in[0], {1, 1, 3}); }

Tensors logit_stats_grad(const KernelCall& call) {
  return in_pieces(call, call.in[1], {3, 1, 1, 3, 1});
}

Tensors sum_squares(const KernelCall& call) {
  KernelCall piece = call;
  for (const Tensor& part : call.in[0].split(piece_size(call.in[0]), 1)) {
    piece.in = {part};
    reference(piece);
  }
  return {};
}

}  // namespace

const KernelTable& native_kernels() {
  static const KernelTable kernels = [] {
    KernelTable table = reference_kernels();
    add_linear_kernels(table);
    add_expert_kernels(table);
    table[OpKind::embed_weight_grad] = embed_weight_grad;
    table[OpKind::attention] = attention;
    table[OpKind::attention_grad] = attention;
    table[OpKind::norm] = norm;
    table[OpKind::norm_grad] = norm_grad;
    table[OpKind::norm_weight_grad] = norm_weight_grad;
    table[OpKind::logit_stats] = logit_stats;
    table[OpKind::logit_stats_grad] = logit_stats_grad;
    table[OpKind::sum_squares] = sum_squares;
    return table;
  }();
  return kernels;
}

}  // namespace meshwright
