#include "planner/nn/joint_attention.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "planner/base/integers.h"
#include "planner/nn/attention.h"

namespace meshwright {
namespace {

Node select_along(Node x, int dim, Runs runs) {
  const Value result = x.with(dim, length_of(runs));
  return x.builder->emit(OpKind::select, {x}, result, Selection{dim, std::move(runs)});
}

/// The patches of a sample that attention sees. Padding follows them.
int64_t unmasked_patches(const Builder& builder) {
  const Recipe& recipe = builder.recipe();
  return recipe.wiring.mask_padding ? recipe.workload.seq_len
                                    : padded_length(recipe, builder.parallel());
}

/// What the all-to-all leaves on a rank, less the padding: the prompt's tokens and then the patches
/// of each member of `ulysses` in turn.
Runs unpadded_keys(const Builder& builder) {
  const ParallelConfig& parallel = builder.parallel();
  const int64_t share = own_prompt(builder);
  Runs runs;
  for (int64_t first = 0, i = 0; i < parallel.ulysses; ++i) {
    const int64_t patches = length_of(tokens_of(builder.recipe(), parallel, i)).largest();
    const LocalInt of_prompt(Group::ring, parallel.ring, [&](int64_t in_ring) {
      const int64_t before = (in_ring * parallel.ulysses + i) * share;
      return std::clamp<int64_t>(builder.recipe().workload.text_len - before, 0, share);
    });
    // Patches are never padded under a ring.
    const int64_t of_patches =
        std::clamp<int64_t>(unmasked_patches(builder) - (first - i * share), 0, patches);
    runs.push_back({first, of_prompt});
    runs.push_back({first + share, of_patches});
    first += share + patches;
  }
  return runs;
}

Node attend_with_split_prompt(Node q, Node k, Node v, Attention attention) {
  Builder& builder = *q.builder;
  const Ulysses ulysses(builder, own_prompt(builder));
  std::vector inputs{ulysses.to_heads(q), ulysses.to_heads(k), ulysses.to_heads(v)};

  // Attention masks only its last keys, so padding that lies elsewhere is moved there.
  Runs keys = unpadded_keys(builder);
  attention.keys = length_of(keys);
  if (attention.keys != keys.back().offset + keys.back().length) {
    const LocalInt all = inputs[1].shape()[kTokenDim].bound();
    keys.push_back({all, all - attention.keys});
    for (const size_t i : {1, 2}) inputs[i] = select_along(inputs[i], kTokenDim, keys);
  }
  return ulysses.to_tokens(attend(std::move(inputs), attention));
}

Node attend_with_whole_prompt(Node q, Node k, Node v, Attention attention) {
  Builder& builder = *q.builder;
  const int64_t members = builder.parallel().ulysses;
  attention.common_keys = own_prompt(builder);
  attention.keys = attention.common_keys + unmasked_patches(builder) / attention.ring;
  if (members == 1) return attend({q, k, v}, attention);

  const Ulysses ulysses(builder);
  const Slice own_heads = split_evenly(q.features(), Group::ulysses, members);
  const auto to_heads = [&](Node x) {
    const Node patches = ulysses.to_heads(patches_of(x));
    return join_tokens(select_along(prompt_of(x), kFeatureDim, {own_heads}), patches);
  };
  const Node out = attend({to_heads(q), to_heads(k), to_heads(v)}, attention);
  const Node patches = ulysses.to_tokens(patches_of(out));
  const Node prompt =
      builder.collective(OpKind::all_gather, prompt_of(out), {Group::ulysses, members});
  return join_tokens(unstack_heads(prompt, members), patches);
}

}  // namespace

Node own_part_of_prompt(Node prompt) {
  const Builder& builder = *prompt.builder;
  const Slice own =
      own_prompt_tokens(builder.part(), builder.recipe().workload, builder.parallel());
  return own.offset.varies_over() ? select_along(prompt, kTokenDim, {own}) : prompt;
}

Node joint_attention(Node q, Node k, Node v, int64_t head_dim) {
  Builder& builder = *q.builder;
  const ParallelConfig& parallel = builder.parallel();
  const auto over_sp = keeps_prompt_whole(builder.part(), builder.recipe().workload, parallel)
                           ? attend_with_whole_prompt
                           : attend_with_split_prompt;
  return builder.in_module(RecomputeModule::core_attention, [&] {
    // Heads of zeros are added until `ulysses` divides them.
    const int64_t features = q.features();
    for (Node* x : {&q, &k, &v}) *x = slice(*x, 0, round_up(features, parallel.ulysses * head_dim));
    return slice(over_sp(q, k, v, {.head_dim = head_dim, .ring = parallel.ring}), 0, features);
  });
}

}  // namespace meshwright
