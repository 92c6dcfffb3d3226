#include <algorithm>
#include <cmath>

#include "exec/rank/native_kernels.h"

namespace meshwright {
namespace {

constexpr double kNoDropout = 0;

/// Moves tensors between the program's layout and the kernels': [sample, head, token, head_dim],
/// with just the queries and keys that its mask leaves, and values padded to the size of a key.
class Views {
 public:
  Views(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionMask& mask)
      : mask_(mask),
        heads_(q.size(-1) / mask.head_dim),
        kv_heads_(k.size(-1) / mask.head_dim),
        width_(std::max(mask.head_dim, v.size(-1) / kv_heads_)) {}

  [[nodiscard]] Tensor queries(const Tensor& x) const {
    return by_head(x[0].slice(0, mask_.first_query), heads_);
  }
  [[nodiscard]] Tensor keys(const Tensor& x) const {
    return by_head(x[0].slice(0, 0, mask_.keys), kv_heads_);
  }
  [[nodiscard]] double scale() const {
    return mask_.scale > 0 ? mask_.scale : 1 / std::sqrt(static_cast<double>(mask_.head_dim));
  }

  /// Back to `tokens` heads of `width`, with zeros for the tokens before `first` and after `x`.
  static Tensor by_token(const Tensor& x, int64_t first, int64_t tokens, int64_t width) {
    const Tensor part = x.slice(3, 0, width).permute({2, 0, 1, 3}).flatten(2).unsqueeze(0);
    return padded(part, {0, 0, 0, 0, first, tokens - first - part.size(1)}).contiguous();
  }

  static Tensor padded(const Tensor& x, at::IntArrayRef by, double value = 0) {
    const bool is_whole = std::ranges::all_of(by, [](int64_t more) { return more == 0; });
    return is_whole ? x : at::constant_pad_nd(x, by, value);
  }

 private:
  /// The kernels take any strides but the last, where anything other than 1 gives wrong results
  /// without an error.
  [[nodiscard]] Tensor by_head(const Tensor& x, int64_t heads) const {
    const Tensor each = x.contiguous().unflatten(-1, {heads, -1});
    return padded(each, {0, width_ - each.size(-1)}).permute({1, 2, 0, 3});
  }

  AttentionMask mask_;
  int64_t heads_, kv_heads_, width_;
};

/// Its causal mask begins at the first key, where FlashAttention's ends at the last.
bool takes_cudnn(const Tensor& q, const Tensor& k, const AttentionMask& mask) {
  return mask.prefers_cudnn && q.size(3) <= 128 && q.size(2) > 1 && k.size(2) > 1 &&
         (!mask.causal || q.size(2) == k.size(2));
}

}  // namespace

bool has_fused_attention(const Tensor& q, int64_t head_dim) {
  return q.is_cpu() || (q.element_size() == 2 && head_dim % 8 == 0 && head_dim <= 256);
}

Tensors fused_attention(const Tensors& in, const AttentionMask& mask) {
  const Views as(in[0], in[1], in[2], mask);
  const Tensor q = as.queries(in[0]);
  const Tensor k = as.keys(in[1]);
  const Tensor v = as.keys(in[2]);
  const auto results = [&](const auto& all) {
    const Tensor out = Views::by_token(std::get<0>(all), mask.first_query, in[0].size(1),
                                       in[2].size(-1) / k.size(1));
    // cuDNN's has a last dimension of 1.
    const Tensor lse =
        Views::padded(std::get<1>(all).flatten(2), {mask.first_query, 0}, kUnseen).unsqueeze(0);
    return in.size() > 3 ? with_sink(out, lse, in[3]) : Tensors{out, lse};
  };
  if (q.is_cpu()) {
    return results(at::_scaled_dot_product_flash_attention_for_cpu(q, k, v, kNoDropout, mask.causal,
                                                                   /*attn_mask=*/{}, as.scale()));
  }
  if (takes_cudnn(q, k, mask)) {
    return results(at::_scaled_dot_product_cudnn_attention(
        q, k, v, /*attn_bias=*/{}, /*compute_log_sumexp=*/true, kNoDropout, mask.causal,
        /*return_debug_mask=*/false, as.scale()));
  }
  return results(at::_scaled_dot_product_flash_attention(q, k, v, kNoDropout, mask.causal,
                                                         /*return_debug_mask=*/false, as.scale()));
}

Tensors fused_attention_grad(const Tensors& in, const AttentionMask& mask) {
  const Views as(in[1], in[2], in[3], mask);
  const Tensor dout = as.queries(in[0]);
  const Tensor q = as.queries(in[1]);
  const Tensor k = as.keys(in[2]);
  const Tensor v = as.keys(in[3]);
  const Tensor out = as.queries(in[4]);
  const Tensor lse = in[5][0].slice(2, mask.first_query).contiguous();
  const auto like = [](const Tensor& gradient, int64_t first, const Tensor& x) {
    return Views::by_token(gradient, first, x.size(1), x.size(-1) / gradient.size(1));
  };
  const auto results = [&](const auto& all) {
    const auto& [dq, dk, dv] = all;
    return Tensors{like(dq, mask.first_query, in[1]), like(dk, 0, in[2]), like(dv, 0, in[3])};
  };
  if (q.is_cpu()) {
    return results(at::_scaled_dot_product_flash_attention_for_cpu_backward(
        dout, q, k, v, out, lse, kNoDropout, mask.causal, /*attn_mask=*/{}, as.scale()));
  }
  // Undefined cumulative lengths mean a dense batch. The generator's state only matters to dropout.
  if (takes_cudnn(q, k, mask)) {
    const Tensor seed = at::empty({}, q.options().dtype(at::kLong));
    return results(at::_scaled_dot_product_cudnn_attention_backward(
        dout, q, k, v, out, lse.unsqueeze(-1), seed, seed, /*attn_bias=*/{}, {}, {}, q.size(2),
        k.size(2), kNoDropout, mask.causal, as.scale()));
  }
  const Tensor generator = at::empty({2}, q.options().dtype(at::kUInt64));
  return results(at::_scaled_dot_product_flash_attention_backward(
      dout, q, k, v, out, lse, {}, {}, q.size(2), k.size(2), kNoDropout, mask.causal, generator,
      generator, as.scale()));
}

}  // namespace meshwright
