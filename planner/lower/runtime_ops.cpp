// The runtime passes that change which ops run, or their order.

#include <algorithm>
#include <span>
#include <utility>

#include "planner/base/integers.h"
#include "planner/ir/op_work.h"
#include "planner/lower/runtime_passes.h"

namespace meshwright {
namespace {

bool reads_value(const Op& op, ValueId value) { return std::ranges::count(op.inputs, value) > 0; }

/// A grouped GEMM's counts come after its biases.
int counts_of(const Op& gemm) { return gemm.kind == OpKind::grouped_linear ? 1 : 0; }

bool has_bias(const Op& gemm) {
  return gemm.inputs.size() > 1 + gemm.outputs.size() + counts_of(gemm);
}

/// Weights are there from the start, so `later` can join a GEMM anywhere before it.
bool can_fuse(const Block& block, const Op& gemm, const Op& later) {
  if (gemm.kind != later.kind || gemm.inputs[0] != later.inputs[0]) return false;
  const auto trained = [&](const Op& op) { return is_trained(block, block.values[op.inputs[1]]); };
  const auto width = [&](const Op& op) { return block.values[op.inputs[1]].element_bytes; };
  return gemm.modules == later.modules && trained(gemm) == trained(later) &&
         width(gemm) == width(later) && has_bias(gemm) == has_bias(later) &&
         (gemm.kind == OpKind::linear || gemm.inputs.back() == later.inputs.back());
}

bool is_over_tp(const Op& op) { return is_communication(op.kind) && group_of(op) == Group::tp; }

/// Moves the weights' gradients of the GEMMs that feed the reduction at `index` behind its start.
/// Returns where its wait then is, or `index`.
size_t overlap_reduction(Body& body, size_t index) {
  ValueIds dys;
  for (const size_t at : adjacent_gemms(body, index)) {
    if (body[at].kind == OpKind::linear_grad) dys.push_back(body[at].inputs[0]);
  }
  if (dys.empty()) return index;
  const auto end = body.begin() + static_cast<ptrdiff_t>(index) + 1;
  const auto moved = std::stable_partition(body.begin(), end, [&](const Op& op) {
    return op.kind != OpKind::linear_weight_grad || std::ranges::count(dys, op.inputs[0]) == 0;
  });
  if (moved == end) return index;
  body.insert(end, wait_for(moved[-1]));
  return index + 1;
}

/// If a weight's gradient reads what is gathered at `index`, moves the input's gradient of the same
/// layer behind that start.
void overlap_gather(Body& body, size_t index) {
  const std::vector<size_t> readers = adjacent_gemms(body, index);
  if (readers.empty() || body[readers[0]].kind != OpKind::linear_weight_grad) return;
  const ValueId dy = body[readers[0]].inputs[0];
  const auto end = body.begin() + static_cast<ptrdiff_t>(index) + 1;
  const auto gemm = std::find_if(body.begin(), end, [&](const Op& op) {
    return op.kind == OpKind::linear_grad && op.inputs[0] == dy;
  });
  const auto needs_it = [&](const Op& op) { return reads_value(op, gemm->outputs[0]); };
  if (gemm == end || std::any_of(gemm, end, needs_it)) return;
  Op wait = wait_for(body[index]);
  std::rotate(gemm, gemm + 1, end);
  const auto due = std::find_if(end, body.end(), [&](const Op& op) {
    return is_communication(op.kind) || reads_value(op, handle_of(wait));
  });
  body.insert(due, std::move(wait));
}

}  // namespace

void fuse_projections(Block& block) {
  Body& body = block.bodies[Entry::forward];
  size_t kept = 0;
  for (Op& op : body) {
    const auto earlier = std::span(body).first(is_gemm(op.kind) ? kept : 0);
    const auto gemm =
        std::ranges::find_if(earlier, [&](const Op& other) { return can_fuse(block, other, op); });
    if (gemm == earlier.end()) {
      if (&op != &body[kept++]) body[kept - 1] = std::move(op);
      continue;
    }
    gemm->inputs.insert(gemm->inputs.begin() + 1 + std::ssize(gemm->outputs), op.inputs[1]);
    if (has_bias(op)) gemm->inputs.insert(gemm->inputs.end() - counts_of(op), op.inputs[2]);
    gemm->outputs.push_back(op.outputs[0]);
  }
  body.resize(kept);
}

void scatter_transfers(Block& block, int64_t tp) {
  const Collective over{.group = Group::tp, .members = tp, .used_alike = true};
  Body& body = block.bodies[Entry::forward];
  for (Op& op : std::exchange(body, {})) {
    if (!is_transfer(op.kind)) {
      body.push_back(std::move(op));
      continue;
    }
    const ValueId whole = handle_of(op);
    const auto with_tokens = [&](const LocalInt& count) {
      Value value = block.values[whole];
      value.shape[kTokenDim] = count;
      return block.add(std::move(value));
    };
    const LocalInt tokens = block.values[whole].shape[kTokenDim].bound();
    const LocalInt each = tokens.combine(tp, ceil_div);
    const bool pads = each * tp != tokens;
    const ValueId padded = pads ? with_tokens(each * tp) : whole;
    const ValueId part = with_tokens(each);
    const auto resize = [&](ValueId from, ValueId to, const LocalInt& count) {
      if (pads) body.push_back({OpKind::select, {from}, {to}, Selection{kTokenDim, {{0, count}}}});
    };
    if (op.kind == OpKind::send) {
      resize(whole, padded, each * tp);
      body.push_back({OpKind::own_part, {padded}, {part}, over});
      body.emplace_back(std::move(op)).inputs = {part};
    } else {
      body.emplace_back(std::move(op)).outputs = {part};
      body.push_back({OpKind::all_gather, {part}, {padded}, over, {}, Stream::model});
      resize(padded, whole, tokens);
    }
  }
}

void fuse_routing(Block& block) {
  if (std::ranges::count(block.bodies[Entry::forward], OpKind::choose, &Op::kind) == 0) return;
  const auto is_weight_of_row = [&](ValueId id) {
    const Shape& shape = block.values[id].shape;
    return shape.size() > kFeatureDim && shape[kFeatureDim].expected() == 1;
  };
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      if (op.kind == OpKind::multiply && std::ranges::any_of(operands(op), is_weight_of_row)) {
        op.variants[Variant::absorbed] = true;
      }
    }
  }
}

void choose_issuer(Block& block, const Runtime& runtime, bool trains) {
  const bool has_library = trains && runtime.fused_kernels && !runtime.compile;
  // Only a library with linear layers of its own can add into gradients. It also wraps the
  // collectives and the residual sums, which other stacks call directly.
  if (has_library && runtime.fused_accumulation) return;
  const Variant issuer = runtime.compile ? Variant::compiled
                         : trains        ? Variant::eager
                                         : Variant::inference;
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      const bool has_no_fused_kernel = is_communication(op.kind) || op.kind == OpKind::add;
      op.variants[issuer] = has_library ? has_no_fused_kernel : !is_bookkeeping(op.kind);
    }
  }
}

void overlap_tp_backward(Block& block) {
  Body& body = block.bodies[Entry::backward];
  for (size_t i = 0; i < body.size(); ++i) {
    if (is_over_tp(body[i]) && body[i].kind != OpKind::all_gather) i = overlap_reduction(body, i);
  }
  for (size_t i = 0; i < body.size(); ++i) {
    if (is_over_tp(body[i]) && body[i].kind == OpKind::all_gather) overlap_gather(body, i);
  }
}

}  // namespace meshwright
