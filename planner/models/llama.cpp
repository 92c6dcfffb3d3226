// Llama, and the decoders that differ from it in a layer or two: Mixtral, Qwen, Gemma 2 and
// DeepSeek-V3.

#include "planner/nn/attention.h"
#include "planner/nn/blocks.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

constexpr const char* kLlamaTokens = "model.embed_tokens";

/// DeepSeek-V2, arXiv 2405.04434, section 2.1. All heads share the part of the key that is rotated.
Node latent_attention(const Model& model, const LatentAttention& latent, Node x) {
  // DeepSeek's code does not give these two norms the config's epsilon.
  constexpr NormOptions kOfLatents{.eps = 1e-6};
  const int64_t plain = model.head_dim - latent.rope_dim;
  const auto up = [&](const auto& write) {
    return x.builder->in_module(RecomputeModule::mla_up, write);
  };
  Node q = latent.q_rank > 0 ? linear("self_attn.q_a_proj", x, latent.q_rank) : x;
  q = up([&] {
    if (latent.q_rank > 0) q = norm("self_attn.q_a_layernorm", q, kOfLatents);
    q = column_linear(latent.q_rank > 0 ? "self_attn.q_b_proj" : "self_attn.q_proj", q, model.heads,
                      model.head_dim);
    return rotate(
        q, {.rope = model.rope, .head_dim = model.head_dim, .skipped = plain, .interleaved = true});
  });
  const int64_t heads = q.features() / model.head_dim;

  x = linear("self_attn.kv_a_proj_with_mqa", x, latent.kv_rank + latent.rope_dim);
  const Node kv = up([&] {
    return column_linear("self_attn.kv_b_proj",
                         norm("self_attn.kv_a_layernorm", slice(x, 0, latent.kv_rank), kOfLatents),
                         model.heads, plain + latent.value_dim);
  });
  const Node k = up([&] {
    Node turned = for_all_heads(slice(x, latent.kv_rank, latent.rope_dim));
    turned = rotate(turned, {.rope = model.rope, .head_dim = latent.rope_dim, .interleaved = true});
    turned = repeat(turned, latent.rope_dim, heads);
    return concat(slice(kv, 0, plain, heads), turned, heads);
  });
  const Node v = up([&] { return slice(kv, plain, latent.value_dim, heads); });
  return self_attention(q, k, v, model.head_dim);
}

Block llama_embedding(const Recipe& recipe, const ParallelConfig& parallel) {
  Builder builder(recipe, parallel, "the embedding");
  return builder.give({token_embedding(builder, kLlamaTokens)});
}

Block llama_layer(const Recipe& recipe, const ParallelConfig& parallel, LayerKind kind) {
  const Model& model = recipe.model;
  const double gain = residual_gain(model);
  Builder builder(recipe, parallel, "a layer", "model.layers.{}.");
  Node x = take_stream(builder, model.hidden);

  Node h = branch_norm("input_layernorm", x);
  h = builder.in_module(RecomputeModule::attention, [&] {
    h = model.latent_attention ? latent_attention(model, *model.latent_attention, h)
                               : grouped_query_attention("self_attn", h, /*rotary=*/true);
    return row_linear("self_attn.o_proj", h, model.hidden, {model.out_bias, gain});
  });
  x = x + (model.post_norms ? branch_norm("post_attention_layernorm", h) : h);

  h = branch_norm(model.post_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm", x);
  h = builder.in_module(mlp_module(kind), [&] {
    return kind.has_experts ? mixture("mlp", h)
                            : gated_mlp("mlp", h, model.ffn, {model.mlp_bias, gain});
  });
  return builder.give({x + (model.post_norms ? branch_norm("post_feedforward_layernorm", h) : h)});
}

Block llama_head(const Recipe& recipe, const ParallelConfig& parallel) {
  Builder builder(recipe, parallel, "the head");
  const Node x = norm("model.norm", take_stream(builder, recipe.model.hidden));
  return next_token_loss(recipe.model.tied_embeddings ? kLlamaTokens : "lm_head", x);
}

}  // namespace

Architecture llama() { return {llama_embedding, llama_layer, llama_head}; }

}  // namespace meshwright
