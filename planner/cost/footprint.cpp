#include "planner/cost/footprint.h"

#include <algorithm>

#include "planner/cost/kernels.h"

namespace meshwright {
namespace {

constexpr double kMaskByte = 1;
constexpr double kFp32 = bytes_of(DType::fp32);

double elements(const Block& block, ValueId id) {
  return expected_elements(block.values[id].shape);
}

double score_bytes(const Op& attention, const Block& block) {
  return bytes_of(block.values[attention.inputs[0]].dtype);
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

}  // namespace

double bytes_of(const Value& value, const Runtime& runtime) {
  return expected_elements(value.shape) *
         bytes_of(value.use == Use::gradients && value.dtype == DType::fp32 ? runtime.grad_dtype
                                                                            : value.dtype);
}

// What a kernel saves for its backward pass is charged to the output that lives until then.
Storage::Storage(const Block& block, const Runtime& runtime, Dropout dropout)
    : block_(block), runtime_(runtime) {
  bytes_.reserve(block.values.size());
  for (const Value& value : block.values) {
    bytes_.push_back(value.on_host ? 0 : bytes_of(value, runtime));
  }
  for (const Entry entry : {Entry::forward, Entry::backward}) {
    for (const Op& op : block.bodies[entry]) {
      if (op.kind == OpKind::attention && runtime.attention == AttentionKernel::standard) {
        // The probabilities; with dropout also its result and its mask (Korthikanti et al., arXiv
        // 2205.05198). Flash attention draws its mask again.
        const double each = score_bytes(op, block);
        bytes_[op.outputs[1]] +=
            (dropout.attention ? 2 * each + kMaskByte : each) * scores_of(op, block);
      } else if (op.kind == OpKind::logit_stats && runtime.fp32_logit_copies > 0) {
        // They take the place of the logits themselves.
        const auto copies = static_cast<double>(runtime.fp32_logit_copies);
        bytes_[op.outputs[0]] +=
            copies * kFp32 * elements(block, op.inputs[0]) - bytes_[op.inputs[0]];
      } else if (op.kind == OpKind::norm && !runtime.fused_kernels && !op.get<Norm>().centered) {
        bytes_[op.outputs[1]] += kFp32 * elements(block, op.inputs[0]);
      } else if (op.kind == OpKind::swiglu && !runtime.fused_kernels) {
        bytes_[op.outputs[0]] *= 2;
      }
    }
  }
  if (dropout.hidden) add_hidden_masks();
  if (runtime.reduce_in_place && block.sharded_state) {
    if (!block.sharded_state->gradient_for_each_pass) reduce_in_place();
    if (!block.sharded_state->weights_for_each_use) gather_in_place();
  }
}

/// As in Megatron: one after the embedding, and in a layer one after attention and one after the
/// MLP. Each has a byte for each element of the residual stream.
void Storage::add_hidden_masks() {
  const Body& forward = block_.bodies[Entry::forward];
  const Body& backward = block_.bodies[Entry::backward];
  const auto give = std::ranges::find(forward, OpKind::give, &Op::kind);
  if (give == forward.end() || backward.empty() || block_.buckets.empty()) return;
  const bool is_layer = std::ranges::count(forward, OpKind::take, &Op::kind) > 0;
  const double bytes = (is_layer ? 2 : 1) * kMaskByte * elements(block_, give->inputs[0]);
  add_at(!is_layer || saves_results(block_) ? *give : backward.front(), Use::activations, bytes);
  add_at(backward.back(), Use::activations, -bytes);
}

/// The program scatters into a new shard and then frees the whole. In a pipeline, where all buckets
/// are in flight at once, two ranks would thus need half as much again as one.
void Storage::reduce_in_place() {
  const Body& scatter = block_.bodies[Entry::scatter];
  const auto start = std::ranges::find(scatter, OpKind::reduce_scatter, &Op::kind);
  if (start == scatter.end()) return;
  const double shard = bytes_[start->outputs[0]];
  add_at(*start, Use::gradients, -shard);
  add_at(block_.bodies[Entry::await_scatter].back(), Use::gradients, shard);
}

/// The updated shard is written to its place in the working weights, and gathered from there.
void Storage::gather_in_place() {
  for (const Op& op : block_.bodies[Entry::gather]) {
    if (op.kind == OpKind::all_gather && op.inputs[0] != block_.sharded_state.value().master) {
      bytes_[op.inputs[0]] = 0;
    }
  }
}

void Storage::add_at(const Op& op, Use use, double bytes) {
  besides_.emplace_back(&op, Bytes{}).second[use] = bytes;
}

Bytes Storage::sum(const ValueIds& ids, double sign) const {
  Bytes bytes;
  for (const ValueId id : ids) bytes[block_.values[id].use] += sign * bytes_[id];
  return bytes;
}

/// What lives only while the op runs.
double Storage::workspace(const Op& op) const {
  if (op.kind != OpKind::attention_grad) return 0;
  // The gradients of the scores on both sides of the softmax, or flash attention's sum for dq.
  return runtime_.attention == AttentionKernel::standard
             ? 2 * score_bytes(op, block_) * scores_of(op, block_)
             : kFp32 * elements(block_, op.outputs[0]);
}

Footprint Storage::footprint_of(const Op& op) const {
  Bytes net = op.kind == OpKind::release ? sum(op.inputs, -1) : sum(op.outputs, 1);
  for (const auto& [at, bytes] : besides_) {
    if (at == &op) net = meshwright::sum(net, bytes);
  }
  Footprint footprint{net, total(net) < 0 ? Bytes{} : net};
  footprint.peak[Use::activations] += workspace(op);
  return footprint;
}

Bytes Storage::resident() const {
  if (!block_.sharded_state) return {};
  ValueIds state = block_.sharded_state->moments;
  state.push_back(block_.sharded_state->master);
  Bytes bytes = sum(state, 1);
  const bool reduces =
      !block_.bodies[Entry::scatter].empty() || !block_.bodies[Entry::reduce].empty();
  if (runtime_.ddp_buckets && reduces) {
    bytes[Use::gradients] += expected_bytes(block_.values[buffer::kWeights]);
  }
  return bytes;
}

}  // namespace meshwright
