#include "planner/cost/footprint.h"

#include "planner/cost/kernels.h"

namespace meshwright {
namespace {

/// The probabilities before and after dropout, and its mask (Korthikanti et al., arXiv 2205.05198).
constexpr double kSavedPerScore = 2 + 2 + 1;
constexpr double kFp32 = bytes_of(DType::fp32);

double elements(const Block& block, ValueId id) {
  return expected_elements(block.values[id].shape);
}

}  // namespace

double bytes_of(const Value& value, const Runtime& runtime) {
  return expected_elements(value.shape) *
         bytes_of(value.use == Use::gradients && value.dtype == DType::fp32 ? runtime.grad_dtype
                                                                            : value.dtype);
}

// What a kernel saves for its backward pass is charged to the output that lives until then.
Storage::Storage(const Block& block, const Runtime& runtime) : block_(block), runtime_(runtime) {
  bytes_.reserve(block.values.size());
  for (const Value& value : block.values) {
    bytes_.push_back(value.on_host ? 0 : bytes_of(value, runtime));
  }
  for (const Entry entry : {Entry::forward, Entry::backward}) {
    for (const Op& op : block.bodies[entry]) {
      if (op.kind == OpKind::attention && runtime.attention == AttentionKernel::standard) {
        bytes_[op.outputs[1]] += kSavedPerScore * scores_of(op, block);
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
  return runtime_.attention == AttentionKernel::standard ? (2 + 2) * scores_of(op, block_)
                                                         : kFp32 * elements(block_, op.outputs[0]);
}

Footprint Storage::footprint_of(const Op& op) const {
  if (op.kind == OpKind::release) return {.net = sum(op.inputs, -1)};
  const Bytes allocated = sum(op.outputs, 1);
  Footprint footprint{allocated, allocated};
  footprint.peak[Use::activations] += workspace(op);
  return footprint;
}

Bytes Storage::resident() const {
  if (!block_.holding) return {};
  ValueIds state = block_.holding->moments;
  state.push_back(block_.holding->master);
  Bytes bytes = sum(state, 1);
  const bool reduces =
      !block_.bodies[Entry::scatter].empty() || !block_.bodies[Entry::reduce].empty();
  if (runtime_.ddp_buckets && reduces) {
    bytes[Use::gradients] += expected_bytes(block_.values[buffer::kWeights]);
  }
  return bytes;
}

}  // namespace meshwright
