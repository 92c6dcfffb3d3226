#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include <boost/container/small_vector.hpp>

#include "planner/ir/attributes.h"
#include "planner/job/recomputation.h"
#include "planner/mesh/collective_kind.h"

namespace meshwright {

/// An index into a block's values.
using ValueId = int32_t;

/// A search makes half a million ops, so their lists stay off the heap.
using ValueIds = boost::container::small_vector<ValueId, 6>;

/// Ops are the size of fused kernels. op_table.cpp has an entry for each.
enum class OpKind : uint8_t {
  // Between blocks, and bookkeeping.
  take,  ///< What the block before gave.
  give,
  release,
  wait,     ///< Its inputs are the operands of a start, the handle first.
  probe,    ///< Shows values to the parity check.
  vary,     ///< Members now use x differently, so its gradient is partial.
  reserve,  ///< Memory that the user's stack holds and we do not compute: dropout's masks.
  opaque,   ///< An op that we do not know. It is costed, but cannot be run.

  // Data.
  feed,
  count_targets,
  wired,
  lengths,       ///< Each run's length, on the host.
  to_host,       ///< The host waits for the device.
  same_lengths,  ///< Fails unless all are equal.
  minimize,

  // Routing. Rows are [rows, 1, features], and `counts` cut them into consecutive groups.
  sort_routes,  ///< Puts routes in the order of their destinations.
  regroup,      ///< Orders rows by expert that came by sender. Its `Count` is of senders.
  pick_rows,    ///< Its `Count` is of the indices that name each row.
  add_rows,
  grouped_linear,  ///< A matrix for each group.
  grouped_linear_grad,

  // Forward. `add`, `multiply` and `scale` broadcast or sum to the shape of their result.
  embed,
  vector,  ///< A parameter as one token.
  norm,
  linear,         ///< One GEMM, with a result for each weight.
  norm_and_gate,  ///< RMSNorm, times its weights, times SiLU of the gate.
  gate_and_norm,  ///< The same, with the gate first.
  rotate,
  attention,
  merge,  ///< Attention to the keys of two parts.
  repeat_heads,
  sum_heads,
  stack_heads,  ///< Cuts the features into parts, and lays those along the tokens.
  unstack_heads,
  reshape,  ///< As PyTorch's, of a value laid out as samples, tokens and features.
  select,
  place,
  own_part,  ///< This member's part of dimension 0.
  swiglu,
  activate,
  add,
  multiply,
  scale,
  mix,       ///< Each token's matrix product.
  sinkhorn,  ///< Each token's doubly stochastic matrix. Its `Count` is of rows.
  choose,    ///< Each token's experts.
  route,
  logit_stats,    ///< [1, 2, tokens, batch]: the log-sum-exp, and the label's logit.
  cross_entropy,  ///< Of every rank's `logit_stats`.
  squared_error,

  // Of a served model.
  store,  ///< Into a cache. Its `Count` is the slot of the first token.
  /// Multiplies the first features of each head by the selected rows of that head's part of a
  /// weight, summing over the weight's `dim`. The other features follow, as far as there is room.
  head_linear,
  own_routes,  ///< The routes to this rank's experts, in their order.

  // Recurrent layers. With a second result, which is the state after the last token, an op starts
  // from the state in its last input. Otherwise it starts from zeros.
  convolve,        ///< A `Function` of a causal convolution of each feature by itself.
  delta_rule,      ///< Gated DeltaNet's scan.
  selective_scan,  ///< Mamba-2's.

  // Backward, with the attributes of the forward op.
  norm_grad,
  linear_grad,
  norm_and_gate_grad,
  gate_and_norm_grad,
  attention_grad,
  sink_grad,
  swiglu_grad,
  activate_grad,
  sinkhorn_grad,
  route_grad,
  logit_stats_grad,
  cross_entropy_grad,
  squared_error_grad,
  convolve_grad,
  delta_rule_grad,
  selective_scan_grad,

  // These add into a gradient accumulator, and nothing depends on them.
  embed_weight_grad,
  vector_weight_grad,  ///< Also of a bias.
  norm_weight_grad,
  linear_weight_grad,
  grouped_weight_grad,

  // Buffers and the optimizer.
  fill,
  cast,
  accumulate,
  divide,
  sum_squares,  ///< Its `Scalar` weighs them.
  clip,
  adamw,

  // Communication. Each is a start; nothing may touch its result until the `wait`.
  all_reduce,      ///< From an input to an output, or in place.
  all_gather,      ///< Along dimension 0.
  reduce_scatter,  ///< Along dimension 0.
  all_to_all,
  exchange_rows,  ///< An uneven all-to-all, by the counts of rows sent and received.
  shift,          ///< What the member before has, round the group.
  copy,           ///< Between the host and the device.
  send,
  receive,
};
inline constexpr size_t kOpKinds = static_cast<size_t>(OpKind::receive) + 1;

struct OpTraits {
  bool is_bookkeeping = false;
  /// The host has no hand in a call, so a CUDA graph can replay it.
  bool is_replayable = false;
  bool is_gemm = false;
  bool is_boundary = false;                ///< Gradients enter or leave the block at it.
  bool is_transfer = false;                ///< Between two ranks.
  std::optional<CollectiveKind> timed_as;  ///< Set for communication.

  [[nodiscard]] constexpr OpTraits gemm() const {
    return {is_bookkeeping, is_replayable, true, is_boundary};
  }
  [[nodiscard]] constexpr OpTraits boundary() const {
    return {is_bookkeeping, is_replayable, is_gemm, true};
  }
};

// Two columns of the op table.
extern const std::array<std::string_view, kOpKinds> kOpNames;
extern const std::array<OpTraits, kOpKinds> kOpTraits;
template <>
inline constexpr const auto& kNames<OpKind> = kOpNames;

/// How the user's stack runs an op. These change its cost and not its result.
enum class Variant : uint8_t {
  /// As several kernels of eager PyTorch. A GEMM adds into a wider gradient by a second kernel.
  unfused,
  absorbed,  ///< Within the kernel of another op, or as a view, and so for nothing.
  replayed,  ///< In a region that the host launches in one call.
  joined,    ///< In the kernel of the op before it: it has traffic, but no launch.
  // Without one of these three, a library such as Transformer Engine issues it, with Python and
  // small kernels of its own around it.
  eager,      ///< As plain calls of PyTorch, under autograd,
  inference,  ///< or without.
  compiled,   ///< From the code that torch.compile writes.
  // Of attention, which otherwise takes the GPU's best kernel.
  standard,
  flash2,
  dropout,
  // Of a GEMM, which otherwise multiplies in the type of its operands.
  in_16_bits,
  in_fp32,
  in_fp8,
  in_fp4,
  fine_scales,  ///< Of fp8, for rows or blocks, which the kernel applies outside the tensor cores.
  unpacks_weights,  ///< A kernel of its own first writes them out in the type of the product.
  casts_input,      ///< To fp8 or fp4.
  looped,           ///< With a launch for each group.
  orthogonalized,   ///< Of an optimizer: it is Muon.
  // Of a collective.
  beside_others,  ///< It runs beside the compute of another layer or micro-batch.
  in_place,       ///< Its result lies within its input, until that is released. Also of a loss.
  /// In a piece for each member, moved by copy engines beside the pieces of the adjacent GEMMs
  /// (Wang et al., ASPLOS 2023).
  in_pieces,
};
template <>
inline constexpr auto kNames<Variant> =
    names("unfused", "absorbed", "replayed", "joined", "eager", "inference", "compiled", "standard",
          "flash2", "dropout", "in_16_bits", "in_fp32", "in_fp8", "in_fp4", "fine_scales",
          "unpacks_weights", "casts_input", "looped", "orthogonalized", "beside_others", "in_place",
          "in_pieces");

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
  EnumTable<Variant, bool> variants;

  template <class T>
  [[nodiscard]] const T& get() const {
    return std::get<T>(attributes);
  }
};

inline const OpTraits& traits_of(OpKind kind) { return kOpTraits[static_cast<size_t>(kind)]; }
inline bool is_bookkeeping(OpKind kind) { return traits_of(kind).is_bookkeeping; }
inline bool is_gemm(OpKind kind) { return traits_of(kind).is_gemm; }
inline bool is_communication(OpKind kind) { return traits_of(kind).timed_as.has_value(); }
inline bool is_transfer(OpKind kind) { return traits_of(kind).is_transfer; }

inline bool is_turn(const Op& op) { return is_transfer(op.kind) && op.get<Transfer>().is_turn; }

inline bool is_from_library(const Op& op) {
  return !op.variants[Variant::eager] && !op.variants[Variant::inference] &&
         !op.variants[Variant::compiled];
}

/// Whether it is communication with other ranks.
inline bool has_peers(const Op& op) {
  return is_communication(op.kind) && op.kind != OpKind::copy && !is_turn(op);
}

/// Of a communication op.
inline CollectiveKind timed_as(OpKind kind) { return traits_of(kind).timed_as.value(); }

/// The op by which a collective is timed.
OpKind op_for(CollectiveKind collective);

/// Outputs, updates, then inputs.
ValueIds operands(const Op& op);

/// The value by which a `wait` and its start find each other: the first of their operands.
ValueId handle_of(const Op& op);

Op wait_for(const Op& start);

/// What a collective or a send sends. A collective's result goes to its handle.
ValueId source_of(const Op& op);

/// The group whose ranks a communication op talks to.
Group group_of(const Op& op);

/// The shape that `own_part` or a collective other than `exchange_rows` makes of `input`.
Shape result_shape(OpKind kind, const Collective& collective, Shape input);

}  // namespace meshwright
