#include "planner/nn/attention.h"

#include <algorithm>
#include <utility>

#include "planner/base/integers.h"
#include "planner/nn/media.h"

namespace meshwright {
namespace {

/// What every member of a group says its length is.
Node gather_lengths(Builder& builder, const LocalInt& own, Collective group) {
  const Node length = builder.emit(OpKind::lengths, {}, {{1}, DType::int64}, Runs{{0, own}});
  return to_host(builder.collective(OpKind::all_gather, length, group));
}

}  // namespace

Node attend(std::vector<Node> inputs, const Attention& attention) {
  const Node q = inputs[0];
  const int64_t heads = q.features() / attention.head_dim;
  const int64_t value_dim = inputs[2].features() / (inputs[1].features() / attention.head_dim);
  const Node out = q.builder->emit(OpKind::attention, std::move(inputs),
                                   q.with(kFeatureDim, heads * value_dim), attention);
  q.builder->also(out, {{q.shape()[kBatchDim], heads, q.shape()[kTokenDim]}, DType::fp32});
  return out;
}

Node lengths(Builder& builder, const Runs& runs) {
  return builder.emit(OpKind::lengths, {},
                      {.shape = {std::ssize(runs)}, .dtype = DType::int64, .on_host = true}, runs);
}

Node to_host(Node counts) {
  Value result = counts.value();
  result.on_host = true;
  return counts.builder->emit(OpKind::to_host, {counts}, result);
}

Ulysses::Ulysses(Builder& builder, int64_t prompt)
    : builder_(builder),
      group_{Group::ulysses, builder.parallel().ulysses},
      own_length_(length_of(own_tokens(builder.recipe(), builder.parallel())) + prompt),
      whole_length_(padded_length(builder.recipe(), builder.parallel()) / builder.parallel().ring +
                    prompt * group_.members) {
  const ParallelConfig& parallel = builder.parallel();
  if (parallel.ulysses == 1 || (parallel.sp_mode != SpMode::uaa && !own_length_.varies_over()))
    return;
  own_lengths_ = lengths(builder, Runs(parallel.ulysses, {0, own_length_}));
  all_lengths_ = gather_lengths(builder, own_length_, group_);
  if (parallel.ring > 1) {
    builder.effect(OpKind::same_lengths,
                   {gather_lengths(builder, whole_length_, {Group::ring, parallel.ring})});
  }
}

Node Ulysses::to_heads(Node x) const {
  if (!own_lengths_ || !all_lengths_) {
    return builder_.collective(OpKind::all_to_all, x,
                               {group_.group, group_.members, kFeatureDim, kTokenDim});
  }
  x = stack_heads(x, group_.members);
  return builder_.emit(OpKind::exchange_rows, {x, *own_lengths_, *all_lengths_},
                       x.with(kTokenDim, whole_length_), group_);
}

Node Ulysses::to_tokens(Node x) const {
  if (!own_lengths_ || !all_lengths_) {
    return builder_.collective(OpKind::all_to_all, x,
                               {group_.group, group_.members, kTokenDim, kFeatureDim});
  }
  x = builder_.emit(OpKind::exchange_rows, {x, *all_lengths_, *own_lengths_},
                    x.with(kTokenDim, own_length_ * group_.members), group_);
  return unstack_heads(x, group_.members);
}

Runs own_positions(const Builder& builder) {
  Runs tokens = own_tokens(builder.recipe(), builder.parallel());
  if (builder.recipe().wiring.positions == Positions::local) return {{0, length_of(tokens)}};
  return tokens;
}

Node rotate(Node x, Rotary rotary) {
  if (rotary.tokens.empty()) {
    rotary.tokens = own_positions(*x.builder);
    turn_by_images(x.builder->recipe(), rotary);
    if (const int64_t prompt = own_prompt(*x.builder); prompt > 0) {
      rotary.tokens.insert(rotary.tokens.begin(), Slice{-prompt, prompt});
    }
  }
  return x.builder->emit(OpKind::rotate, {x}, x.with(kFeatureDim, x.features()), std::move(rotary));
}

namespace {

/// Of the scores of so many tokens, those that a causal mask leaves.
double causal_share(int64_t tokens, int64_t window, int64_t chunk) {
  const auto share_of = [&](int64_t length) {
    return static_cast<double>(length) / static_cast<double>(tokens);
  };
  if (window > 0) return share_of(window) * (1 - share_of(window) / 2);
  if (chunk == 0) return 0.5;
  const double rest = share_of(tokens % chunk);
  return ((1 - rest) * share_of(chunk) + rest * rest) / 2;
}

Node attend_over_sp(Node q, Node k, Node v, int64_t head_dim, const Scores& scores) {
  Builder& builder = *q.builder;
  const Recipe& recipe = builder.recipe();
  const ParallelConfig& parallel = builder.parallel();
  const int64_t heads = q.features() / head_dim;
  const int64_t kv_heads = k.features() / head_dim;
  const int64_t value_dim = v.features() / kv_heads;

  // Every member needs a KV head, and the queries that go with it. Either some members share one,
  // or heads of zeros are added, as many query heads to each KV head as the others have.
  const bool shares = parallel.sp_mode != SpMode::uaa && parallel.ulysses % kv_heads == 0 &&
                      heads % parallel.ulysses == 0;
  const int64_t all_kv_heads = round_up(kv_heads, parallel.ulysses);
  const int64_t all_heads = shares ? heads : all_kv_heads * (heads / kv_heads);
  const auto widened = [&](Node x, int64_t width) {
    return shares ? repeat(x, width, all_kv_heads / kv_heads) : slice(x, 0, all_kv_heads * width);
  };

  const Ulysses ulysses(builder);
  std::vector inputs{ulysses.to_heads(slice(q, 0, all_heads * head_dim)),
                     ulysses.to_heads(widened(k, head_dim)),
                     ulysses.to_heads(widened(v, value_dim))};
  if (const auto& sink = scores.sink) {
    const Slice own = split_evenly(all_heads, Group::ulysses, parallel.ulysses);
    inputs.push_back(builder.emit(OpKind::select, {*sink}, sink->with(kFeatureDim, own.length),
                                  Selection{kFeatureDim, {own}}));
  }
  const bool causal = !builder.part().is_diffusion();
  const bool sees_padding = causal || !recipe.wiring.mask_padding;
  const int64_t keys = sees_padding ? padded_length(recipe, parallel) : recipe.workload.seq_len;
  int64_t window = scores.window < keys ? scores.window : 0;
  int64_t chunk = scores.chunk < keys ? scores.chunk : 0;
  // Documents of one length are chunks. Only the narrowest of the three masks is kept.
  if (const int64_t document = recipe.workload.document_len;
      causal && document > 0 &&
      causal_share(keys, 0, std::min(document, keys)) < causal_share(keys, window, chunk)) {
    window = 0;
    chunk = document;
  }
  const Node out =
      attend(std::move(inputs), {.head_dim = head_dim,
                                 .keys = keys / parallel.ring,
                                 .causal = causal,
                                 .share = causal ? causal_share(keys, window, chunk) : 1,
                                 .ring = parallel.ring,
                                 .window = window,
                                 .chunk = chunk,
                                 .scale = scores.scale,
                                 .soft_cap = scores.soft_cap});
  return slice(ulysses.to_tokens(out), 0, heads * value_dim);
}

}  // namespace

Node attend_to_cache(Node q, const CachedTokens& keys, Node values, int64_t head_dim,
                     const Scores& scores) {
  std::vector inputs{q, keys.cache, values};
  if (scores.sink) inputs.push_back(*scores.sink);
  const double filled = static_cast<double>(keys.visible) / values.shape()[kTokenDim].expected();
  return attend(std::move(inputs), {.head_dim = head_dim,
                                    .keys = keys.visible,
                                    .share = filled,
                                    .scale = scores.scale,
                                    .soft_cap = scores.soft_cap,
                                    .paged = true});
}

Node self_attention(Node q, Node k, Node v, int64_t head_dim, const Scores& scores) {
  if (scores.caches && uses_cache(*q.builder)) {
    const CachedTokens keys = append_to_cache(k, scores.window, scores.chunk);
    const CachedTokens values = append_to_cache(v, scores.window, scores.chunk);
    if (decodes(*q.builder)) return attend_to_cache(q, keys, values.cache, head_dim, scores);
  }
  return q.builder->in_module(RecomputeModule::core_attention,
                              [&] { return attend_over_sp(q, k, v, head_dim, scores); });
}

Rotary grid_rotary(const Builder& builder) {
  const int64_t head_dim = builder.part().head_dim;
  const int64_t spatial = head_dim / 6 * 2;
  return {.head_dim = head_dim,
          .interleaved = true,
          .spans = {{.grid = patch_grid(builder.part().latents(), builder.recipe().workload)}},
          .axes = {head_dim - 2 * spatial, spatial, spatial}};
}

Node grouped_query_attention(const std::string& name, Node x, const AttentionOptions& options) {
  const Part& part = x.builder->part();
  const LinearOptions shared{.bias = options.bias, .may_copy = true};
  Node q = column_linear(name + ".q_proj", x, part.heads, part.head_dim, {options.bias});
  Node k = column_linear(name + ".k_proj", x, part.kv_heads, part.head_dim, shared);
  const Node v = column_linear(name + ".v_proj", x, part.kv_heads, part.head_dim, shared);
  if (options.qk_norm == QkNorm::across_heads) {
    q = norm_across_heads(name + ".q_norm", q, part.heads, part.head_dim);
    k = norm_across_heads(name + ".k_norm", k, part.kv_heads, part.head_dim);
  } else if (options.qk_norm == QkNorm::by_head) {
    q = norm(name + ".q_norm", q, {.width = part.head_dim});
    k = norm(name + ".k_norm", k, {.width = part.head_dim});
  }
  if (auto rotary = options.rotary) {
    rotary->head_dim = part.head_dim;
    q = rotate(q, *rotary);
    rotary->temperature.reset();
    if (rotary->rope.fraction > 0) k = rotate(k, *rotary);
  }
  // After the rotation, whose gain it undoes.
  if (options.qk_norm == QkNorm::unweighted) {
    q = norm("", q, {.width = part.head_dim});
    k = norm("", k, {.width = part.head_dim});
  }
  return self_attention(q, k, v, part.head_dim, options.scores);
}

Node cross_attention(Node q, Node k, Node v, int64_t head_dim) {
  return q.builder->in_module(RecomputeModule::core_attention, [&] {
    return attend({q, k, v}, {head_dim, k.shape()[kTokenDim].bound()});
  });
}

}  // namespace meshwright
