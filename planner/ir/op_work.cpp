#include "planner/ir/op_work.h"

#include <algorithm>

#include "planner/ir/op_table.h"

namespace meshwright {
namespace {

constexpr double kFp32 = bytes_of(DType::fp32);

/// Counted from the end: 1 is the last.
double size_from_end(const Value& value, size_t place) {
  return value.shape.at(value.shape.size() - place).expected();
}

double elements_of(const Block& block, ValueId id) {
  return expected_elements(block.values[id].shape);
}

bool is_forward_gemm(OpKind kind) {
  return kind == OpKind::linear || kind == OpKind::grouped_linear;
}

bool has_trained_weight(const Op& op, const Block& block) {
  if (op.inputs.size() < 2) return false;
  const Value& weight = block.values[op.inputs[1]];
  const int64_t bucket = weight.link.index - kStepLink - 1;
  return bucket >= 0 && bucket < std::ssize(block.buckets) && is_trained(block, weight);
}

/// If the op is `unfused`, it runs as the kernels of eager PyTorch in Hugging Face's Llama, with
/// `traffic` times the bytes of the fused one.
OpWork eager_work(const Op& op, const Block& block, double traffic, double launches,
                  double saved = 0) {
  const OpWork fused = work_rule::streaming(op, block);
  if (!op.variants[Variant::unfused]) return fused;
  return {0, fused.bytes, launches, (traffic - 1) * fused.bytes, saved};
}

}  // namespace

OpWork work_of(const Op& op, const Block& block) { return definition_of(op.kind).work(op, block); }

size_t projections_of(const Op& gemm) {
  if (!gemm.updates.empty()) return gemm.updates.size();
  return is_forward_gemm(gemm.kind) ? gemm.outputs.size() : gemm.inputs.size() / 2;
}

Gemm gemm_of(const Op& op, const Block& block) {
  const size_t count = projections_of(op);
  const size_t first = is_forward_gemm(op.kind) ? 1 : count;
  const auto weight = [&](size_t i) -> const Value& {
    return block.values[op.updates.empty() ? op.inputs.at(first + i) : op.updates[i]];
  };
  double outputs = 0;
  for (size_t i = 0; i < count; ++i) outputs += size_from_end(weight(i), 2);
  const double inputs = size_from_end(weight(0), 1);
  double groups = expected_elements(weight(0).shape) / (inputs * size_from_end(weight(0), 2));
  // Counts that depend on the data stand for the groups that have any rows.
  if (const Shape& counts = block.values[op.inputs.back()].shape;
      op.kind == OpKind::grouped_linear && counts.at(0).depends_on_data()) {
    groups = counts[0].expected();
  }
  const Value& x = block.values[op.inputs[0]];
  const double tokens = expected_elements(x.shape) / size_from_end(x, 1) / groups;
  if (!op.updates.empty()) return {outputs, inputs, tokens, groups};
  if (is_forward_gemm(op.kind)) return {tokens, outputs, inputs, groups};
  return {tokens, inputs, outputs, groups};
}

std::vector<size_t> adjacent_gemms(const Body& body, size_t index) {
  const bool gathers = body[index].kind == OpKind::all_gather;
  ValueIds values = gathers ? body[index].outputs : body[index].inputs;
  std::vector<size_t> gemms;
  for (size_t distance = 1; distance < (gathers ? body.size() - index : index + 1); ++distance) {
    const size_t at = gathers ? index + distance : index - distance;
    const Op& op = body[at];
    const ValueIds& ends = gathers ? op.inputs : op.outputs;
    if (std::ranges::find_first_of(ends, values) == ends.end()) continue;
    if (op.kind == OpKind::add && !gathers) {
      values.insert(values.end(), op.inputs.begin(), op.inputs.end());
    } else if (is_gemm(op.kind) && (gemms.empty() || body[gemms.front()].kind == op.kind)) {
      gemms.push_back(at);
    }
  }
  return gemms;
}

AttentionSizes attention_sizes(const Op& op, const Block& block) {
  const size_t first = op.kind == OpKind::attention ? 0 : 1;
  const Value& q = block.values[op.inputs[first]];
  const Value& k = block.values[op.inputs[first + 1]];
  const Value& v = block.values[op.inputs[first + 2]];
  const auto head_dim = static_cast<double>(op.get<Attention>().head_dim);
  const double queries = q.shape.at(kTokenDim).expected();
  return {expected_elements(q.shape) / (queries * head_dim), queries,
          k.shape.at(kTokenDim).expected(),
          head_dim * (1 + size_from_end(v, 1) / size_from_end(k, 1))};
}

double autograd_logit_copies(const Window& vocabulary) {
  return static_cast<double>(std::max<int64_t>(3, vocabulary.fp32_copies)) +
         (vocabulary.slice.offset.varies_over() ? 1 : 0);
}

namespace work_rule {

OpWork none(const Op&, const Block&) { return {}; }

OpWork streaming(const Op& op, const Block& block) {
  OpWork work{.launches = 1};
  // What it updates is read, and then written.
  for (const ValueIds* part : {&op.outputs, &op.updates, &op.inputs, &op.updates}) {
    for (const ValueId id : *part) work.bytes += expected_bytes(block.values[id]);
  }
  return work;
}

OpWork gemm(const Op& op, const Block& block) {
  const auto [m, n, k, groups] = gemm_of(op, block);
  return {2 * m * n * k * groups, streaming(op, block).bytes,
          op.variants[Variant::looped] ? groups : 1};
}

// Standard attention saves the probabilities; with dropout also its result and a byte of mask
// (Korthikanti et al., arXiv 2205.05198). Flash attention draws its mask again.
OpWork attention(const Op& op, const Block& block) {
  const AttentionSizes sizes = attention_sizes(op, block);
  OpWork work = streaming(op, block);
  work.flops = 2 * sizes.scores() * op.get<Attention>().share * sizes.width;
  if (op.get<Attention>().paged) {
    // It reads only the slots that are filled, and those once if they hold both keys and values.
    const double keys = expected_bytes(block.values[op.inputs[1]]);
    const double values = expected_bytes(block.values[op.inputs[2]]);
    const double read = op.inputs[1] == op.inputs[2] ? keys : keys + values;
    work.bytes += op.get<Attention>().share * read - (keys + values);
    return work;
  }
  if (op.variants[Variant::standard]) {
    const double each = bytes_of(block.values[op.inputs[0]].dtype);
    work.saved = (op.variants[Variant::dropout] ? 2 * each + 1 : each) * sizes.scores();
  }
  return work;
}

// It needs the gradients of the scores on both sides of the softmax, or flash attention's sum for
// dq.
OpWork attention_grad(const Op& op, const Block& block) {
  const OpWork forward = attention(op, block);
  const double each = bytes_of(block.values[op.inputs[0]].dtype);
  return {.flops = kAttentionBackward * forward.flops,
          .bytes = forward.bytes,
          .launches = 1,
          .workspace = op.variants[Variant::standard]
                           ? 2 * each * attention_sizes(op, block).scores()
                           : kFp32 * elements_of(block, op.outputs[0])};
}

// A lookup touches only the rows of its tokens, not the whole table.
OpWork embed(const Op& op, const Block& block) {
  return {.bytes = 2 * expected_bytes(block.values[op.outputs[0]]), .launches = 1};
}

OpWork embed_grad(const Op& op, const Block& block) {
  return {.bytes = 5 * expected_bytes(block.values[op.inputs[0]]), .launches = 1};
}

// To fp32, square, mean, scale, back, and times the weight: 36 bytes an element, not 4. It saves
// its input in fp32 in place of the input itself, and for a trained weight the normalized one too.
OpWork norm(const Op& op, const Block& block) {
  const Value& x = block.values[op.inputs[0]];
  const double wide = kFp32 * expected_elements(x.shape);
  const double spared = has_trained_weight(op, block) ? 0 : expected_bytes(x);
  OpWork work = eager_work(op, block, 9, 8, wide - spared);
  if (op.variants[Variant::unfused]) work.workspace = wide;
  return work;
}

// Autograd's rule for each of those: 92 bytes an element, not 6.
OpWork norm_grad(const Op& op, const Block& block) { return eager_work(op, block, 92.0 / 6, 18); }

// Negate a half, join, two products and a sum.
OpWork rotate(const Op& op, const Block& block) { return eager_work(op, block, 5, 5); }

OpWork swiglu(const Op& op, const Block& block) {
  OpWork work = eager_work(op, block, 10.0 / 6, 2);
  // The gate's activation, unless that is counted with the gate.
  if (op.variants[Variant::unfused] && block.values[op.inputs[0]].copies <= 1) {
    work.workspace = expected_bytes(block.values[op.outputs[0]]);
  }
  return work;
}

OpWork swiglu_grad(const Op& op, const Block& block) { return eager_work(op, block, 18.0 / 10, 3); }

// As Megatron's vocab_parallel_cross_entropy: a cast, max, subtraction, exp, sum and division. Its
// fp32 copies take the place of the logits themselves. PyTorch's own loss saves one, and makes the
// others as the backward pass begins. They count here, since the head's gradient is not yet made.
OpWork logit_stats(const Op& op, const Block& block) {
  const auto copies = static_cast<double>(op.get<Window>().fp32_copies);
  if (copies == 0) return streaming(op, block);
  const double logits = elements_of(block, op.inputs[0]);
  const bool by_autograd = op.variants[Variant::unfused];
  const double saved = by_autograd ? 1 : copies;
  const double at_peak = by_autograd ? autograd_logit_copies(op.get<Window>()) : copies;
  return {.launches = 6,
          .temporary_bytes = logits * (6 + 4 + 8 + 8 + 4 + 8),
          .saved = saved * kFp32 * logits - expected_bytes(block.values[op.inputs[0]]),
          .workspace = (at_peak - saved) * kFp32 * logits};
}

// Then a product and a cast.
OpWork logit_stats_grad(const Op& op, const Block& block) {
  if (op.get<Window>().fp32_copies == 0) return streaming(op, block);
  return {.launches = 2, .temporary_bytes = elements_of(block, op.inputs[1]) * (8 + 6)};
}

// It touches only the slots of its tokens, not the whole cache.
OpWork store(const Op& op, const Block& block) {
  return {.bytes = 2 * expected_bytes(block.values[op.inputs[0]]), .launches = 1};
}

OpWork opaque(const Op& op, const Block&) {
  return {op.get<Opaque>().flops, op.get<Opaque>().bytes, 1};
}

}  // namespace work_rule

}  // namespace meshwright
