// GPT-2, GPT-3 and GPT-NeoX, with GPT-2's names. Q, K and V are three matrices, so that `tp` splits
// each.

#include "planner/nn/attention.h"
#include "planner/nn/blocks.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

constexpr const char* kGptTokens = "transformer.wte";

Block gpt_embedding(const Recipe& recipe, const ParallelConfig& parallel) {
  Builder builder(recipe, parallel, "the embedding");
  const Node tokens = token_embedding(builder, kGptTokens);
  if (recipe.model.rotary) return builder.give({tokens});
  return builder.give({tokens + position_embedding(builder, "transformer.wpe")});
}

Node attention(const Model& model, Node x) {
  return x.builder->in_module(RecomputeModule::attention, [&] {
    x = grouped_query_attention("attn", x, model.rotary);
    return row_linear("attn.c_proj", x, model.hidden, {model.out_bias, residual_gain(model)});
  });
}

Node mlp(const Model& model, Node x) {
  x = column_linear("mlp.c_fc", x, model.ffn, 1, {model.mlp_bias});
  x = x.builder->in_module(RecomputeModule::mlp_activation,
                           [&] { return activate(Function::gelu, x); });
  return row_linear("mlp.c_proj", x, model.hidden, {model.mlp_bias, residual_gain(model)});
}

Block gpt_layer(const Recipe& recipe, const ParallelConfig& parallel, LayerKind kind) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "a layer", "transformer.h.{}.");
  const Node input = take_stream(builder, model.hidden);
  const Node x = input + attention(model, branch_norm("ln_1", input, kLayerNorm));
  const Node h = branch_norm("ln_2", model.parallel_residual ? input : x, kLayerNorm);
  const Node y = builder.in_module(
      mlp_module(kind), [&] { return kind.has_experts ? mixture("mlp", h) : mlp(model, h); });
  return builder.give({x + y});
}

Block gpt_head(const Recipe& recipe, const ParallelConfig& parallel) {
  Builder builder(recipe, parallel, "the head");
  const Node x = norm("transformer.ln_f", take_stream(builder, recipe.model.hidden), kLayerNorm);
  return next_token_loss(recipe.model.tied_embeddings ? kGptTokens : "lm_head", x);
}

}  // namespace

Architecture gpt() { return {gpt_embedding, gpt_layer, gpt_head}; }

}  // namespace meshwright
