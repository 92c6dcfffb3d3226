#include "planner/nn/experts.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "planner/base/integers.h"
#include "planner/nn/attention.h"

namespace meshwright {
namespace {

/// Rows of `x` in the order of `index`, of which `per_row` consecutive values name each row.
Node pick_rows(Node x, Node index, int64_t per_row, int64_t width) {
  return x.builder->emit(OpKind::pick_rows, {x, index},
                         {{index.shape()[0], 1, width}, x.value().dtype}, Count{per_row});
}

Node add_rows(Node rows, Node index, int64_t per_row, Node like) {
  return rows.builder->emit(OpKind::add_rows, {rows, index}, {like.shape(), like.value().dtype},
                            Count{per_row});
}

Node expert_mlp(const std::string& name, Node x, int64_t width, const MixtureOptions& mixture,
                LinearOptions options) {
  options.gating = mixture.gating;
  return mixture.ungated ? plain_mlp(name, x, width, *mixture.ungated, options)
                         : gated_mlp(name, x, width, options);
}

/// Gives each row to its expert. `stack` has how many rows each of this rank's experts takes.
Node apply_experts(const std::string& name, Node rows, const Stack& stack,
                   const MixtureOptions& options) {
  const Part& part = rows.builder->part();
  return expert_mlp(name + ".experts", rows, part.experts.ffn, options,
                    {.bias = options.bias,
                     .gain = residual_gain(part) / part.experts.scale,
                     .stack = stack,
                     .routed = true});
}

/// The same, for experts on other ranks. `stack` has how many rows go to each expert of each
/// member.
Node visit_experts(const std::string& name, Node rows, Stack stack, Collective group,
                   const MixtureOptions& options) {
  Builder& builder = *rows.builder;
  const Node counts = stack.rows;
  const Node incoming = builder.collective(OpKind::all_to_all, counts, group);
  const Node sent = to_host(counts);
  const Node received = to_host(incoming);

  const Size own = rows.shape()[0];
  const Size arriving = Size::data_dependent(own.expected(), own.bound().largest() * group.members);
  const Node arrived =
      builder.emit(OpKind::exchange_rows, {rows, sent, received}, rows.with(0, arriving), group);
  const Node order =
      builder.emit(OpKind::regroup, {received}, {{arriving}, DType::int64}, Count{group.members});
  stack.rows =
      builder.also(order, {.shape = {stack.own.length}, .dtype = DType::int64, .on_host = true});
  Node results = apply_experts(name, pick_rows(arrived, order, 1, rows.features()), stack, options);
  results = add_rows(results, order, 1, arrived);
  return builder.emit(OpKind::exchange_rows, {results, received, sent}, rows.with(0, own), group);
}

/// The routes to this rank's own experts, and how many each has. A pass of few tokens leaves some
/// experts without any, and their weights are not read.
Node own_routes(Node choices, Stack& stack) {
  Builder& builder = *choices.builder;
  const Experts& experts = builder.part().experts;
  const double routes = expected_elements(choices.shape());
  const auto top_k = static_cast<double>(experts.top_k);
  const auto count = static_cast<double>(experts.count);
  const Size own(std::llround(routes), static_cast<double>(stack.own.length.largest()) / count);
  const Node order =
      builder.emit(OpKind::own_routes, {choices}, {{own}, DType::int64}, Window{stack.own});
  const double chosen = 1 - std::pow(1 - top_k / count, routes / top_k);
  stack.rows = builder.also(order, {{Size(stack.own.length, chosen)}, DType::int64});
  return order;
}

/// Under `etp` a token goes to each part of its expert, and the weighted sum completes the result.
Node routed(const std::string& name, Node x, Node logits, const Destinations& to, Stack stack,
            const MixtureOptions& options) {
  Builder& builder = *x.builder;
  const Experts& experts = builder.part().experts;
  std::vector inputs{logits};
  if (experts.biased) {
    Parameter bias{.name = name + "." + options.router + ".e_score_correction_bias",
                   .rows = 1,
                   .columns = experts.count,
                   .own_rows = {0, 1},
                   .own_columns = {0, experts.count},
                   .deviation = 0.05,
                   .is_vector = true,
                   .is_buffer = true};
    Replication replication;
    if (builder.part().experts_by_head) {
      // Each head has a row, which lies where its experts do.
      bias.rows = experts.heads;
      bias.own_rows = {stack.own.offset.combine(experts.count, std::divides{}), to.heads};
      bias.is_vector = false;
      replication.owners = stack.owners;
    }
    inputs.push_back(builder.parameter(bias, replication, logits.placement));
  }
  const Value chosen = logits.with(kFeatureDim, experts.top_k);
  const Node choices = builder.emit(OpKind::choose, inputs, {chosen.shape, DType::int64}, experts);
  builder.effect(OpKind::probe, {logits, choices}, Probe{Subject::routes});
  const Node weights = builder.emit(OpKind::route, {logits, choices}, chosen, experts);

  const int64_t batch = x.shape()[kBatchDim].bound().largest();
  const Size routes = x.shape()[kTokenDim].scaled(batch * experts.top_k * to.etp);
  const bool stays = uses_cache(builder);
  const Node order =
      stays ? own_routes(choices, stack)
            : builder.emit(OpKind::sort_routes, {choices}, {{routes}, DType::int64}, to);
  if (!stays) stack.rows = builder.also(order, {{to.heads * to.experts * to.etp}, DType::int64});

  Node rows = pick_rows(x, order, experts.top_k, x.features());
  if (options.weighs_input) rows = rows * pick_rows(weights, order, 1, 1);
  if (to.ep * to.etp > 1 && !stays) {
    rows = visit_experts(name, rows, stack, {Group::ep_etp, to.ep * to.etp}, options);
  } else {
    stack.rows = to_host(stack.rows);
    rows = apply_experts(name, rows, stack, options);
  }
  if (!options.weighs_input) rows = rows * pick_rows(weights, order, 1, 1);
  return add_rows(rows, order, experts.top_k, x);
}

/// What the routed experts make of `x`, before any projection back from their own width.
Node routed_part(const std::string& name, Node x, const MixtureOptions& options) {
  const Experts& experts = x.builder->part().experts;
  const ParallelConfig& parallel = x.builder->parallel();
  const Node logits = linear(name + "." + options.router, x, experts.count, {options.bias});
  if (options.latent > 0)
    x = linear(name + ".fc1_latent_proj", x, options.latent, {options.dense_bias});
  return routed(
      name, x, logits, {experts.count, 1, parallel.ep, parallel.etp},
      {experts.count, split_evenly(experts.count, Group::ep, parallel.ep), {}, Owners::experts},
      options);
}

/// That, with what the shared experts make of `x`. Unless it `sums`, both are parts of a sum over
/// `tp`.
Node with_shared_part(const std::string& name, Node x, Node y, const MixtureOptions& options,
                      bool sums = true) {
  const Part& part = x.builder->part();
  if (options.latent > 0)
    y = linear(name + ".fc2_latent_proj", y, x.features(), {options.dense_bias});
  const int64_t width =
      options.shared_ffn > 0 ? options.shared_ffn : part.experts.shared * part.experts.ffn;
  if (width == 0) return y;
  const Node shared =
      expert_mlp(name + "." + options.shared, x, width, options,
                 {.bias = options.dense_bias, .gain = residual_gain(part), .sums = sums});
  if (!options.shared_gate) return y + shared;
  return y + shared * activate(Function::sigmoid, linear(name + ".shared_expert_gate", x, 1));
}

/// As vLLM's `allgather_reducescatter`: every rank of `ep` × `etp` has all of their tokens, applies
/// its own experts to them, and the results are summed. The ranks of `tp` have the same already.
Node served_mixture(const std::string& name, Node x, const MixtureOptions& options) {
  Builder& builder = *x.builder;
  const ParallelConfig& parallel = builder.parallel();
  const int64_t traders = parallel.ep * parallel.etp;
  const Collective replicas{parallel.tp == 1 ? Group::ep_etp : Group::dp,
                            ceil_div(traders, parallel.tp)};
  Node y = routed_part(name, builder.collective(OpKind::all_gather, x, replicas), options);
  y = builder.collective(OpKind::reduce_scatter, y, replicas);
  // One sum serves the shared experts too, unless a bias would then be added on every rank.
  if (traders >= parallel.tp && !options.dense_bias) {
    return builder.leave_tp(with_shared_part(name, x, y, options, /*sums=*/false));
  }
  const Collective rest{traders < parallel.tp ? Group::ep_etp : Group::tp,
                        std::min(traders, parallel.tp)};
  return with_shared_part(name, x, builder.collective(OpKind::all_reduce, y, rest), options);
}

}  // namespace

Node mixture(const std::string& name, Node x, const MixtureOptions& options) {
  if (uses_cache(*x.builder)) return served_mixture(name, x, options);
  return with_shared_part(name, x, routed_part(name, x, options), options);
}

Node multi_head_mixture(const std::string& name, Node x, Gating gating) {
  Builder& builder = *x.builder;
  const Part& part = builder.part();
  const Experts& experts = part.experts;
  const ParallelConfig& parallel = builder.parallel();
  const bool over_tp = parallel.tp > 1;
  const int64_t members = over_tp ? parallel.tp : parallel.ulysses;
  const int64_t width = part.hidden / experts.heads;
  const int64_t own_heads = ceil_div(experts.heads, members);
  const auto stack_of = [&](int64_t per_head, Node rows) {
    const Slice own =
        split_evenly(own_heads * members * per_head, over_tp ? Group::tp : Group::ulysses, members);
    return Stack{experts.heads * per_head, own, rows, owners_of_experts(part, parallel), over_tp};
  };
  const auto mix = [&](Node heads) {
    const Node tokens = lengths(builder, Runs(own_heads, {0, heads.shape()[kTokenDim].bound()}));
    heads = stack_heads(heads, own_heads);
    const Node logits =
        linear(name + ".experts.router", heads, experts.count, {.stack = stack_of(1, tokens)});
    return unstack_heads(
        routed(name, heads, logits, {experts.count, own_heads}, stack_of(experts.count, {}),
               {.router = "experts.router", .gating = gating}),
        own_heads);
  };

  Node heads = column_linear(name + ".split_proj", x, experts.heads, width);
  if (over_tp) {
    heads = mix(heads);
  } else {
    const Ulysses ulysses(builder);
    heads = ulysses.to_heads(slice(heads, 0, own_heads * members * width));
    heads = slice(ulysses.to_tokens(mix(heads)), 0, part.hidden);
  }
  return row_linear(name + ".merge_proj", heads, part.hidden, {.inputs = part.hidden});
}

}  // namespace meshwright
