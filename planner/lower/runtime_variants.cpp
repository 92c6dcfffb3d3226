// The runtime passes that change only what ops and values cost.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "planner/ir/op_work.h"
#include "planner/lower/runtime_passes.h"

namespace meshwright {
namespace {

bool has_forward_op(const Block& block, OpKind kind) {
  return std::ranges::count(block.bodies[Entry::forward], kind, &Op::kind) > 0;
}

/// A bias has no kernel of its own where another can take it along: LayerNorm's backward pass sums
/// both of its weights' gradients, and a fused stack adds a bias with the residual. A part that is
/// only sent is a view.
bool is_absorbed(const Op& op, const Block& block, const Body& body, const Runtime& runtime) {
  if (op.kind == OpKind::own_part) {
    return std::ranges::any_of(body, [&](const Op& other) {
      return other.kind == OpKind::send && other.inputs == op.outputs;
    });
  }
  if (op.kind == OpKind::select) return block.values[op.outputs[0]].is_view;
  if (op.kind == OpKind::vector_weight_grad) {
    return std::ranges::any_of(body, [&](const Op& other) {
      return other.kind == OpKind::norm_weight_grad && other.inputs[0] == op.inputs[0];
    });
  }
  return op.kind == OpKind::add && (runtime.fused_kernels || runtime.compile) &&
         std::ranges::any_of(body, [&](const Op& other) {
           return other.kind == OpKind::vector && other.outputs[0] == op.inputs[1];
         });
}

bool trades_tokens(const Op& op) {
  return op.kind == OpKind::exchange_rows && group_of(op) == Group::ep_etp;
}

/// PyTorch's own LayerNorm is one.
bool is_several_eager_kernels(const Op& op, const Runtime& runtime) {
  using enum OpKind;
  if (op.kind == norm || op.kind == norm_grad)
    return !op.get<Norm>().centered && !runtime.fused_rms_norm;
  return op.kind == rotate || op.kind == swiglu || op.kind == swiglu_grad;
}

/// A loss with a backward pass of its own has no need of a third copy, and an eager stack has no
/// such loss. Inductor writes the gradient over the logits.
void choose_loss(Op& op, const Runtime& runtime) {
  const int64_t copies = runtime.fp32_logit_copies;
  std::get<Window>(op.attributes).fp32_copies = copies;
  op.variants[Variant::unfused] = copies >= (runtime.fused_kernels ? 3 : 2);
  op.variants[Variant::in_place] = op.kind == OpKind::logit_stats_grad && runtime.compile &&
                                   runtime.reduce_in_place && copies == 0;
}

/// `choose_weight_formats` marks forward products. A gradient's is as that of the same weight.
void inherit_marks(Op& gemm, const Block& block) {
  const ValueId own = gemm.updates.empty() ? gemm.inputs[projections_of(gemm)] : gemm.updates[0];
  const Link& link = block.values[own].link;
  for (const Op& forward : block.bodies[Entry::forward]) {
    if (!is_gemm(forward.kind)) continue;
    const Link& other = block.values[forward.inputs[1]].link;
    if (other.index != link.index || other.offset != link.offset) continue;
    gemm.variants[Variant::in_16_bits] = forward.variants[Variant::in_16_bits];
    gemm.variants[Variant::unpacks_weights] = forward.variants[Variant::unpacks_weights];
  }
}

bool is_gradient_gemm(const Op& op) {
  return op.kind == OpKind::linear_grad || op.kind == OpKind::grouped_linear_grad ||
         !op.updates.empty();
}

void choose_precision(Op& gemm, const Body& body, MatmulType type) {
  if (gemm.variants[Variant::in_16_bits]) return;
  gemm.variants[is_fp8(type)                ? Variant::in_fp8
                : type == MatmulType::nvfp4 ? Variant::in_fp4
                : type == MatmulType::fp32  ? Variant::in_fp32
                                            : Variant::in_16_bits] = true;
  // The tensor cores apply the scales of mxfp8 themselves.
  gemm.variants[Variant::fine_scales] =
      type == MatmulType::fp8_rowwise || type == MatmulType::fp8_blockwise;
  if (type < MatmulType::fp8 || !gemm.updates.empty()) return;
  // Projections of one input share its cast.
  gemm.variants[Variant::casts_input] =
      std::none_of(body.data(), &std::as_const(gemm), [&](const Op& other) {
        return other.kind == gemm.kind && other.inputs[0] == gemm.inputs[0];
      });
}

/// Whether the backward pass reads anything that the forward pass made, or makes it all again.
bool saves_results(const Block& block) {
  std::vector<bool> is_made(block.values.size());
  for (const Op& op : block.bodies[Entry::forward]) {
    if (op.kind == OpKind::take) continue;
    for (const ValueId id : op.outputs) is_made[id] = true;
  }
  return std::ranges::any_of(block.bodies[Entry::backward], [&](const Op& op) {
    return std::ranges::any_of(op.inputs, [&](ValueId id) { return is_made[id]; });
  });
}

/// Otherwise a gradient is scattered into a new shard before the whole is freed. In a pipeline,
/// where all buckets are in flight at once, two ranks would thus need half as much again as one.
/// Likewise the updated shard is written to its place in the working weights, and gathered there.
void reduce_in_place(Block& block, const ShardedState& state) {
  for (Op& op : block.bodies[Entry::scatter]) {
    op.variants[Variant::in_place] =
        op.kind == OpKind::reduce_scatter && !state.gradient_for_each_pass;
  }
  for (const Op& op : block.bodies[Entry::gather]) {
    if (op.kind == OpKind::all_gather && op.inputs[0] != state.master) {
      block.values[op.inputs[0]].is_view = !state.weights_for_each_use;
    }
  }
}

}  // namespace

void choose_kernels(Block& block, const Runtime& runtime, Dropout dropout) {
  const bool is_layer = has_forward_op(block, OpKind::take) && has_forward_op(block, OpKind::give);
  const bool has_marks = std::ranges::any_of(block.bodies[Entry::forward], [](const Op& op) {
    return op.variants[Variant::in_16_bits] || op.variants[Variant::unpacks_weights];
  });
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      auto& variants = op.variants;
      variants[Variant::replayed] = runtime.compile_regions && traits_of(op.kind).is_replayable;
      variants[Variant::absorbed] = is_absorbed(op, block, body, runtime);
      if (is_gemm(op.kind)) {
        variants[Variant::unfused] = !runtime.fused_accumulation && !op.updates.empty();
        variants[Variant::looped] = runtime.expert_kernel == ExpertKernel::loop;
        if (has_marks && is_gradient_gemm(op)) inherit_marks(op, block);
        if (is_layer && runtime.matmul_dtype) choose_precision(op, body, *runtime.matmul_dtype);
      } else if (is_communication(op.kind)) {
        variants[Variant::in_pieces] = runtime.overlap_tp && group_of(op) == Group::tp;
        variants[Variant::beside_others] = runtime.overlap_ep && trades_tokens(op);
      } else if (op.kind == OpKind::attention || op.kind == OpKind::attention_grad) {
        variants[Variant::standard] = runtime.attention == AttentionKernel::standard;
        variants[Variant::flash2] = runtime.attention == AttentionKernel::flash2;
        variants[Variant::dropout] = dropout.attention;
      } else if (op.kind == OpKind::logit_stats || op.kind == OpKind::logit_stats_grad) {
        choose_loss(op, runtime);
      } else if (!runtime.fused_kernels && !runtime.compile) {
        variants[Variant::unfused] = is_several_eager_kernels(op, runtime);
      }
    }
  }
}

void fuse_dispatch(Block& block) {
  const Body& forward = block.bodies[Entry::forward];
  const auto choice = std::ranges::find(forward, OpKind::choose, &Op::kind);
  if (choice == forward.end()) return;
  const Experts experts = choice->get<Experts>();
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      if (!trades_tokens(op)) continue;
      auto& group = std::get<Collective>(op.attributes);
      group.top_k = experts.top_k;
      group.reach = static_cast<double>(experts.top_groups) / static_cast<double>(experts.groups);
    }
  }
}

void reserve_dropout_masks(Block& block) {
  Body& forward = block.bodies[Entry::forward];
  Body& backward = block.bodies[Entry::backward];
  const auto give = std::ranges::find(forward, OpKind::give, &Op::kind);
  if (give == forward.end() || backward.empty() || block.buckets.empty()) return;
  const bool is_layer = has_forward_op(block, OpKind::take);
  const bool drawn_again = is_layer && !saves_results(block);
  Value masks{.shape = block.values[give->inputs[0]].shape, .element_bytes = 1};
  masks.shape.back() = masks.shape.back().scaled(is_layer ? 2 : 1);
  const ValueId id = block.add(std::move(masks));
  const auto at = drawn_again ? backward.begin() + 1 : give;
  (drawn_again ? backward : forward).insert(at, {OpKind::reserve, {}, {id}});
  backward.push_back({OpKind::release, {id}});
}

void choose_storage(Block& block, const Runtime& runtime) {
  for (Value& value : block.values) {
    if (value.use == Use::gradients && runtime.grad_dtype != value.dtype &&
        value.element_bytes == 0) {
      value.element_bytes = bytes_of(runtime.grad_dtype);
    }
  }
  if (!block.sharded_state) {
    if (runtime.matmul_dtype) narrow_gemm_inputs(block, *runtime.matmul_dtype);
    return;
  }
  // Frozen weights are stored, uploaded and gathered in their own format.
  for (Value& value : block.values) {
    if (value.use == Use::weights) value.element_bytes = block.sharded_state->bucket.element_bytes;
  }
  if (runtime.reduce_in_place) reduce_in_place(block, *block.sharded_state);
}

}  // namespace meshwright
