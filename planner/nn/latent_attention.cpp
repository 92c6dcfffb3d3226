#include "planner/nn/latent_attention.h"

#include <cmath>

#include "planner/nn/attention.h"

namespace meshwright {
namespace {

/// Decoding never widens the cache. `weights`, which make each head's keys and values of a latent,
/// are applied to the queries and to the result instead, and all heads attend to the latents.
Node attend_to_cached_latents(Node q, const CachedTokens& latents, Node weights,
                              const LatentAttention& latent, double scale) {
  Builder& builder = *q.builder;
  const int64_t heads = q.features() / builder.part().head_dim;
  const int64_t plain = builder.part().head_dim - latent.rope_dim;
  const int64_t width = latents.cache.features();
  q = builder.emit(OpKind::head_linear, {q, weights}, q.with(kFeatureDim, heads * width),
                   Selection{0, {{0, plain}}, heads});
  const Node out = attend_to_cache(q, latents, latents.cache, width, {.scale = scale});
  return builder.emit(OpKind::head_linear, {out, weights},
                      out.with(kFeatureDim, heads * latent.value_dim),
                      Selection{1, {{plain, latent.value_dim}}, heads});
}

}  // namespace

// DeepSeek-V2, arXiv 2405.04434, section 2.1. All heads share the part of the key that is rotated.
Node attend_to_latents(const std::string& name, Node x, const LatentAttention& latent,
                       const Rope& rope) {
  const Part& part = x.builder->part();
  // DeepSeek's code does not give these two norms the config's epsilon.
  constexpr NormOptions kOfLatents{.eps = 1e-6};
  const int64_t plain = part.head_dim - latent.rope_dim;
  const auto up = [&](const auto& write) {
    return x.builder->in_module(RecomputeModule::mla_up, write);
  };
  Node q = latent.q_rank > 0 ? linear(name + ".q_a_proj", x, latent.q_rank) : x;
  q = up([&] {
    if (latent.q_rank > 0) q = norm(name + ".q_a_layernorm", q, kOfLatents);
    q = column_linear(name + (latent.q_rank > 0 ? ".q_b_proj" : ".q_proj"), q, part.heads,
                      part.head_dim);
    return rotate(q,
                  {.rope = rope, .head_dim = part.head_dim, .skipped = plain, .interleaved = true});
  });
  const int64_t heads = q.features() / part.head_dim;

  x = linear(name + ".kv_a_proj_with_mqa", x, latent.kv_rank + latent.rope_dim);
  const double gain =
      rope.scaling ? yarn_gain(rope.scaling->factor, rope.scaling->mscale_all_dim) : 1;
  const double scale = gain * gain / std::sqrt(static_cast<double>(part.head_dim));
  const Node compressed =
      up([&] { return norm(name + ".kv_a_layernorm", slice(x, 0, latent.kv_rank), kOfLatents); });
  const auto rotated = [&] {
    return rotate(for_all_heads(slice(x, latent.kv_rank, latent.rope_dim)),
                  {.rope = rope, .head_dim = latent.rope_dim, .interleaved = true});
  };
  if (decodes(*x.builder)) {
    const CachedTokens latents = append_to_cache(concat(compressed, rotated()));
    const Node weights =
        column_weights(name + ".kv_b_proj", compressed, part.heads, plain + latent.value_dim);
    return attend_to_cached_latents(q, latents, weights, latent, scale);
  }

  const Node kv = up([&] {
    return column_linear(name + ".kv_b_proj", compressed, part.heads, plain + latent.value_dim);
  });
  const Node turned = up(rotated);
  if (uses_cache(*x.builder)) append_to_cache(concat(compressed, turned));
  const Node k = up([&] {
    const Node repeated = repeat(turned, latent.rope_dim, heads);
    return concat(slice(kv, 0, plain, heads), repeated, heads);
  });
  const Node v = up([&] { return slice(kv, plain, latent.value_dim, heads); });
  return self_attention(q, k, v, part.head_dim, {.scale = scale, .caches = false});
}

}  // namespace meshwright
