#pragma once

#include <cstdint>
#include <variant>

#include <boost/container/small_vector.hpp>

#include "planner/ir/attributes.h"
#include "planner/job/recomputation.h"

namespace meshwright {

/// An index into a block's values.
using ValueId = int32_t;

/// A search makes half a million ops, so their lists stay off the heap.
using ValueIds = boost::container::small_vector<ValueId, 6>;

/// Ops are the size of fused kernels. Each line gives `inputs [updates] -> outputs`, then the
/// attributes. An input marked `?` may be left out, with all that follow it.
enum class OpKind : uint8_t {
  // Between blocks, and bookkeeping. These launch nothing.
  take,     ///< -> values: what the block before gave.
  give,     ///< values ->
  release,  ///< values ->: frees them.
  wait,     ///< the operands of a start, its handle first ->
  probe,    ///< values ->, Probe: shows them to the parity check.
  vary,     ///< x -> x, Collective: members now use x differently, so its gradient is partial.

  // Data. From here to `minimize`, the host has a hand in each call, so none can be replayed.
  feed,           ///< -> x, Feeding
  count_targets,  ///< -> n, Counting
  wired,          ///< -> n, Wired
  lengths,        ///< -> each run's length, on the host; Runs
  to_host,        ///< counts -> counts. The host waits for the device.
  same_lengths,   ///< lengths ->: fails unless all are equal.

  // Routing. Rows are [rows, 1, features], and `counts` cut them into consecutive groups.
  sort_routes,  ///< choices -> routes in the order of their destinations, counts; Destinations
  regroup,      ///< counts by sender and expert -> rows by expert, their counts; Count of senders
  pick_rows,    ///< x, index -> y, Count of indices that name each row
  add_rows,     ///< y, index -> x, the same Count
  grouped_linear,       ///< x, w, counts -> y: a matrix for each group
  grouped_linear_grad,  ///< dy, w, counts -> dx
  minimize,             ///< loss [total] ->

  // Forward. `add`, `multiply` and `scale` broadcast or sum to the shape of their result.
  embed,          ///< ids, w -> x, Window
  vector,         ///< w -> x: a parameter as one token
  norm,           ///< x, w?, bias? -> y, rstd; Norm
  linear,         ///< x, w, bias? -> y
  rotate,         ///< x -> y, Rotary
  attention,      ///< q, k, v, sink? -> o, lse; Attention
  merge,          ///< o, lse, o, lse -> o, lse: attention to the keys of both
  repeat_heads,   ///< x -> y, Heads
  sum_heads,      ///< y -> x, Heads
  stack_heads,    ///< x -> y, Count: cuts the features into parts, and lays those along the tokens
  unstack_heads,  ///< y -> x, Count
  select,         ///< x -> y, Selection
  place,          ///< y -> x, Selection
  swiglu,         ///< gate, up -> y
  activate,       ///< x -> y, Function
  add,            ///< a, b -> a + b
  multiply,       ///< a, b -> a × b
  scale,          ///< x -> y, Affine
  mix,            ///< a, b -> each token's matrix product, Mix
  sinkhorn,       ///< logits -> each token's doubly stochastic matrix, Count of rows
  choose,         ///< logits, bias? -> each token's experts, Experts
  route,          ///< logits, choices -> their weights, Experts
  logit_stats,    ///< logits, labels -> [1, 2, tokens, batch]: log-sum-exp, label's logit; Window
  cross_entropy,  ///< every rank's stats, labels, count -> loss
  squared_error,  ///< y, target, count -> loss

  // Backward, with the attributes of the forward op
  norm_grad,           ///< dy, x, rstd, w? -> dx
  linear_grad,         ///< dy, w -> dx
  attention_grad,      ///< do, q, k, v, o, lse -> dq, dk, dv
  sink_grad,           ///< do, o, lse, sink -> dsink
  swiglu_grad,         ///< dy, gate, up -> dgate, dup
  activate_grad,       ///< dy, x -> dx
  sinkhorn_grad,       ///< dy, logits -> dlogits
  route_grad,          ///< dweights, logits, choices -> dlogits
  logit_stats_grad,    ///< dstats, logits, labels, stats -> dlogits
  cross_entropy_grad,  ///< dloss, stats, labels, count -> dstats
  squared_error_grad,  ///< dloss, y, target, count -> dy
  own_part,            ///< x -> this member's part of dimension 0, Collective

  // These add into a gradient accumulator, and nothing depends on them.
  embed_weight_grad,    ///< dy, ids [dw] ->
  vector_weight_grad,   ///< dy [dw] ->: also of a bias
  norm_weight_grad,     ///< dy, x, rstd [dw] ->
  linear_weight_grad,   ///< dy, x [dw] ->
  grouped_weight_grad,  ///< dy, x, counts [dw] ->

  // Buffers and the optimizer
  fill,         ///< -> x, Scalar
  cast,         ///< x -> y
  accumulate,   ///< x [total] ->
  divide,       ///< n [x] ->
  sum_squares,  ///< g [total] ->, Scalar weight
  clip,         ///< squared norm [g] ->
  adamw,        ///< g [w, m, v] ->

  // Communication. Each is a start; nothing may touch its result until the `wait`.
  all_reduce,      ///< x -> y, or [x] in place; Collective
  all_gather,      ///< x -> y, along dimension 0; Collective
  reduce_scatter,  ///< x -> y, along dimension 0; Collective
  all_to_all,      ///< x -> y, Collective
  exchange_rows,   ///< x, counts sent, counts received -> y: an uneven all-to-all; Collective
  shift,           ///< x -> what the member before has, round the group; Collective
  copy,            ///< x -> y, between the host and the device
  send,            ///< x ->, Transfer
  receive,         ///< -> x, Transfer
};
template <>
inline constexpr auto kNames<OpKind> = names(
    "take", "give", "release", "wait", "probe", "vary", "feed", "count_targets", "wired", "lengths",
    "to_host", "same_lengths", "sort_routes", "regroup", "pick_rows", "add_rows", "grouped_linear",
    "grouped_linear_grad", "minimize", "embed", "vector", "norm", "linear", "rotate", "attention",
    "merge", "repeat_heads", "sum_heads", "stack_heads", "unstack_heads", "select", "place",
    "swiglu", "activate", "add", "multiply", "scale", "mix", "sinkhorn", "choose", "route",
    "logit_stats", "cross_entropy", "squared_error", "norm_grad", "linear_grad", "attention_grad",
    "sink_grad", "swiglu_grad", "activate_grad", "sinkhorn_grad", "route_grad", "logit_stats_grad",
    "cross_entropy_grad", "squared_error_grad", "own_part", "embed_weight_grad",
    "vector_weight_grad", "norm_weight_grad", "linear_weight_grad", "grouped_weight_grad", "fill",
    "cast", "accumulate", "divide", "sum_squares", "clip", "adamw", "all_reduce", "all_gather",
    "reduce_scatter", "all_to_all", "exchange_rows", "shift", "copy", "send", "receive");
static_assert(name_of(OpKind::receive) == "receive");

/// Ops on one stream run in order; streams run beside each other.
enum class Stream : uint8_t { compute, model, ring, shard, replica, pipeline, copy };
template <>
inline constexpr auto kNames<Stream> =
    names("compute", "model", "ring", "shard", "replica", "pipeline", "copy");

struct Op {
  OpKind kind;
  ValueIds inputs;
  ValueIds outputs;
  Attributes attributes;
  ValueIds updates;  ///< Buffers that it changes in place.
  Stream stream = Stream::compute;
  RecomputeModules modules;  ///< Those that a forward op of a layer is in.

  template <class T>
  [[nodiscard]] const T& get() const {
    return std::get<T>(attributes);
  }
};

constexpr bool is_bookkeeping(OpKind kind) { return kind <= OpKind::vary; }
/// A forward op whose result depends on the values of its inputs alone, and on no host.
constexpr bool is_replayable(OpKind kind) {
  return kind >= OpKind::embed && kind <= OpKind::squared_error;
}
constexpr bool is_communication(OpKind kind) { return kind >= OpKind::all_reduce; }
constexpr bool is_transfer(OpKind kind) { return kind >= OpKind::send; }

/// Outputs, updates, then inputs.
ValueIds operands(const Op& op);

/// The value by which a `wait` and its start find each other: the first of their operands.
ValueId handle_of(const Op& op);

Op wait_for(const Op& start);

/// What a collective or a send sends. A collective's result goes to its handle.
ValueId source_of(const Op& op);

/// The group whose ranks a communication op talks to.
Group group_of(const Op& op);

/// The shape that a collective other than `exchange_rows` makes of `input`.
Shape result_shape(OpKind kind, const Collective& collective, Shape input);

}  // namespace meshwright
