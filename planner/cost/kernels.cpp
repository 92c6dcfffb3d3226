#include "planner/cost/kernels.h"

#include <algorithm>
#include <cmath>

#include "planner/cost/footprint.h"
#include "planner/cost/measured.h"

namespace meshwright {
namespace {

/// The side of the piece of a result that one multiprocessor computes at a time.
constexpr double kTile = 128;

/// Past this depth cuBLAS splits a tile among multiprocessors, so the last wave grows no longer.
constexpr double kDeepestTile = 8192;

/// A GPU's `attention_efficiency` is for queries and values of 128 features each.
constexpr double kBenchmarkWidth = 256;

/// Flash attention's backward pass recomputes the scores: five products to the forward's two.
constexpr double kAttentionBackward = 2.5;

// The bytes for each fp32 copy of a logit, as in Megatron's vocab_parallel_cross_entropy: a cast,
// max, subtraction, exp, sum and division; then a product and a cast.
constexpr double kLogitForward = 6 + 4 + 8 + 8 + 4 + 8;
constexpr double kLogitBackward = 8 + 6;

KernelTime operator+(const KernelTime& a, const KernelTime& b) {
  return {a.seconds + b.seconds, a.launches + b.launches};
}

bool is_attention(OpKind kind) {
  return kind == OpKind::attention || kind == OpKind::attention_grad;
}

double last_size(const Value& value) { return value.shape.back().expected(); }

/// `groups` products of an [m, k] and a [k, n] matrix.
struct Gemm {
  double m, n, k, groups;
};

Gemm gemm_of(const Op& op, const Block& block, double share = 1) {
  const Value& x = block.values[op.inputs[0]];
  const Shape& weight = block.values[op.updates.empty() ? op.inputs[1] : op.updates[0]].shape;
  const double inputs = weight.back().expected();
  const double outputs = weight[weight.size() - 2].expected();
  const double groups = expected_elements(weight) / (inputs * outputs);
  const double tokens = expected_elements(x.shape) / last_size(x) / groups;
  if (!op.updates.empty()) return {outputs / share, inputs, tokens, groups};
  if (op.kind == OpKind::linear || op.kind == OpKind::grouped_linear) {
    return {tokens, outputs / share, inputs, groups};
  }
  return {tokens, inputs, outputs / share, groups};
}

double launches_for(double groups, const Runtime& runtime) {
  return runtime.expert_kernel == ExpertKernel::loop ? groups : 1;
}

struct AttentionSizes {
  double heads;  ///< Of all samples.
  double queries, keys;
  double width;  ///< Of a query and a value together.
};

AttentionSizes sizes_of(const Op& op, const Block& block) {
  const auto operand = [&](size_t index) -> const Value& {
    return block.values[op.inputs[op.kind == OpKind::attention ? index : index + 1]];
  };
  const auto head_dim = static_cast<double>(op.get<Attention>().head_dim);
  const double queries = operand(0).shape[kTokenDim].expected();
  return {expected_elements(operand(0).shape) / (queries * head_dim), queries,
          operand(1).shape[kTokenDim].expected(),
          head_dim * (1 + last_size(operand(2)) / last_size(operand(1)))};
}

double bytes_moved(const Op& op, const Block& block, const Runtime& runtime) {
  const auto bytes = [&](ValueId id) { return bytes_of(block.values[id], runtime); };
  // A lookup touches only the rows of its tokens, not the whole table.
  if (op.kind == OpKind::embed) return 2 * bytes(op.outputs[0]);
  if (op.kind == OpKind::embed_weight_grad) return 5 * bytes(op.inputs[0]);
  double total = 0;
  for (const ValueId id : operands(op)) total += bytes(id);
  for (const ValueId id : op.updates) total += bytes(id);  // Read, then written.
  return total;
}

/// An op as the kernels of eager PyTorch, in Hugging Face's Llama.
struct Unfused {
  double traffic = 1;  ///< Over that of the fused kernel.
  double launches = 1;
};

Unfused unfused(OpKind kind) {
  switch (kind) {
    // To fp32, square, mean, scale, back, and times the weight: 36 bytes an element, not 4.
    case OpKind::norm: return {9, 8};
    // Autograd's rule for each of those: 92 bytes an element, not 6.
    case OpKind::norm_grad: return {92.0 / 6, 18};
    // Negate a half, join, two products and a sum.
    case OpKind::rotate: return {5, 5};
    case OpKind::swiglu: return {10.0 / 6, 2};
    case OpKind::swiglu_grad: return {18.0 / 10, 3};
    default: return {};
  }
}

}  // namespace

bool is_gemm(OpKind kind) {
  using enum OpKind;
  return kind == linear || kind == linear_grad || kind == linear_weight_grad ||
         kind == grouped_linear || kind == grouped_linear_grad || kind == grouped_weight_grad;
}

double scores_of(const Op& op, const Block& block) {
  const AttentionSizes sizes = sizes_of(op, block);
  return sizes.heads * sizes.queries * sizes.keys;
}

double flops_of(const Op& op, const Block& block) {
  if (is_gemm(op.kind)) {
    const auto [m, n, k, groups] = gemm_of(op, block);
    return 2 * m * n * k * groups;
  }
  if (!is_attention(op.kind)) return 0;
  const double forward =
      2 * scores_of(op, block) * op.get<Attention>().share * sizes_of(op, block).width;
  return op.kind == OpKind::attention ? forward : kAttentionBackward * forward;
}

KernelModel::KernelModel(const Block& block, const Gpu& gpu, const Runtime& runtime)
    : block_(block), gpu_(gpu), constants_(gpu.constants), runtime_(runtime) {
  const auto has = [&](OpKind kind) {
    return std::ranges::count(block.bodies[Entry::forward], kind, &Op::kind) > 0;
  };
  is_layer_ = has(OpKind::take) && has(OpKind::give);
}

KernelTime KernelModel::work_of(const Op& op, double share) const {
  if (is_bookkeeping(op.kind) || op.kind == OpKind::vector) return {};
  const KernelTime work = is_gemm(op.kind)        ? gemm(op, share)
                          : is_attention(op.kind) ? attention(op)
                                                  : memory_bound(op);
  // A profile times whole ops, as a step runs them.
  const double overhead =
      times_kernels(gpu_.profile.get()) ? 0 : work.launches * constants_.op_overhead;
  return {(work.seconds + overhead) * gpu_.slowdown, work.launches};
}

const Profile* KernelModel::profile_for(DType dtype) const {
  const Profile* profile = gpu_.profile.get();
  return profile != nullptr && bytes_of(profile->dtype) == bytes_of(dtype) ? profile : nullptr;
}

KernelTime KernelModel::streaming(double bytes, double launches) const {
  const auto measured =
      gpu_.profile ? seconds_at(gpu_.profile->memory, bytes / launches) : std::nullopt;
  const double rate = constants_.memory_efficiency * gpu_.memory_bandwidth;
  return {launches * measured.value_or(constants_.kernel_launch + bytes / launches / rate),
          launches};
}

KernelTime KernelModel::memory_bound(const Op& op) const {
  const double bytes = bytes_moved(op, block_, runtime_);
  if (block_.values[handle_of(op)].on_host) return {bytes / constants_.host_bandwidth, 1};
  const bool forward = op.kind == OpKind::logit_stats;
  if (runtime_.fp32_logit_copies > 0 && (forward || op.kind == OpKind::logit_stats_grad)) {
    const double logits = expected_elements(block_.values[op.inputs[forward ? 0 : 1]].shape);
    return forward ? streaming(logits * kLogitForward, 6) : streaming(logits * kLogitBackward, 2);
  }
  // PyTorch's own LayerNorm is one kernel.
  const auto* norm = std::get_if<Norm>(&op.attributes);
  const bool fused = runtime_.fused_kernels || (norm != nullptr && norm->centered);
  const auto [traffic, launches] = fused ? Unfused{} : unfused(op.kind);
  // An optimizer's kernels stand alone, and a profile times whole ops.
  const double extra =
      block_.sharded_state || times_kernels(gpu_.profile.get()) ? 0 : constants_.extra_traffic;
  return streaming(bytes * (traffic + extra), launches);
}

double KernelModel::fp8_cast_seconds(const Op& op, double share) const {
  if (!is_layer_ || !op.updates.empty()) return 0;
  const auto [m, n, k, groups] = gemm_of(op, block_, share);
  // Read once, and written in both of the layouts that fp8 products need.
  const double bytes = groups * m * k * (bytes_of(block_.values[op.inputs[0]].dtype) + 2);
  return streaming(bytes, launches_for(groups, runtime_)).seconds * gpu_.slowdown;
}

KernelTime KernelModel::gemm(const Op& op, double share) const {
  const Gemm size = gemm_of(op, block_, share);
  const auto [m, n, k, groups] = size;
  const double launches = launches_for(groups, runtime_);
  const DType stored = block_.values[op.inputs[0]].dtype;
  const auto asked = is_layer_ ? runtime_.matmul_dtype : std::nullopt;
  const DType dtype = !asked ? stored : asked == MatmulType::fp32 ? DType::fp32 : DType::bf16;

  KernelTime beside;
  double result_bytes = bytes_of(stored);
  if (!op.updates.empty()) {
    const double accumulated = 2 * bytes_of(runtime_.grad_dtype);
    if (runtime_.fused_accumulation || bytes_of(stored) == bytes_of(runtime_.grad_dtype)) {
      result_bytes = accumulated;
    } else {
      beside = streaming(groups * m * n * (bytes_of(stored) + accumulated), launches);
    }
  }

  // Each tile fills its pipeline and writes its result, and the last wave of tiles is partly empty.
  const double idle_area = launches * constants_.gemm_tail * gpu_.multiprocessors * kTile * kTile;
  const double depth = k + constants_.gemm_depth;
  const double flops = 2 * (groups * m * n * depth + idle_area * std::min(depth, kDeepestTile));
  const auto modelled = [&](double peak, double operand_bytes) {
    const double bytes =
        size.groups * ((size.m + size.n) * size.k * operand_bytes + size.m * size.n * result_bytes);
    return launches * constants_.kernel_launch +
           std::max(flops / (peak * gpu_.matmul_efficiency * constants_.sustained_rate),
                    bytes / (constants_.memory_efficiency * gpu_.memory_bandwidth));
  };
  const double usual = modelled(gpu_.peak(dtype), bytes_of(stored));
  double seconds = asked == MatmulType::fp8 ? modelled(gpu_.fp8_flops, 1) : usual;
  if (const Profile* profile = profile_for(dtype)) {
    // A profile has no fp8, which keeps its modelled gain over what was measured.
    if (const auto each = gemm_seconds(*profile, m, n, k))
      seconds = groups * *each * (seconds / usual);
  }
  return {(seconds + beside.seconds) * share, (launches + beside.launches) * share};
}

// Each product reads or writes every score. Forward, so do softmax and dropout (with its mask);
// backward, each also reads what it saved. Softmax reads only the scores that are not masked.
// Dropout always counts, as in `extra_traffic`: every run that this is held against had it.
KernelTime KernelModel::standard_attention(const Op& op) const {
  const auto [heads, queries, keys, width] = sizes_of(op, block_);
  const DType dtype = block_.values[op.inputs[0]].dtype;
  const double each = bytes_of(dtype);
  const double scores = heads * queries * keys;
  const double passes = op.kind == OpKind::attention_grad ? 2 : 1;
  const double product = std::max(
      scores * width / (gpu_.peak(dtype) * constants_.sustained_rate * gpu_.matmul_efficiency),
      scores * each / (constants_.memory_efficiency * gpu_.memory_bandwidth));
  const double softmax = (passes * op.get<Attention>().share + 1) * each;
  const KernelTime between = streaming(scores * (softmax + 2 * each + 1), 2);
  return streaming(bytes_moved(op, block_, runtime_), 1) +
         KernelTime{2 * passes * product, 2 * passes} + between;
}

KernelTime KernelModel::attention(const Op& op) const {
  const AttentionKernel kernel =
      std::min(runtime_.attention.value_or(gpu_.attention), gpu_.attention);
  const KernelTime standard = standard_attention(op);
  if (kernel == AttentionKernel::standard) return standard;

  const auto [heads, queries, keys, width] = sizes_of(op, block_);
  const bool backward = op.kind == OpKind::attention_grad;
  const DType dtype = block_.values[op.inputs[0]].dtype;
  const double peak = gpu_.peak(dtype) * constants_.sustained_rate;
  const KernelTime operands = streaming(bytes_moved(op, block_, runtime_), 1);
  const double seen = keys * op.get<Attention>().share;
  if (const Profile* profile = profile_for(dtype)) {
    const double causal_tokens = std::sqrt(2 * queries * seen);
    const auto measured = attention_seconds(*profile, causal_tokens, heads, width / 2, backward);
    if (measured) return {*measured, 1};
  }
  // As in a GEMM, with a tile of queries as the unit of work.
  const double rows = heads * queries + constants_.attention_tail * gpu_.multiprocessors * kTile;
  const double efficiency =
      kernel == gpu_.attention ? gpu_.attention_efficiency : gpu_.flash2_efficiency;
  const double per_score = 2 * kBenchmarkWidth * (width + constants_.softmax_width) /
                           (kBenchmarkWidth + constants_.softmax_width);
  double seconds = rows * (seen + constants_.attention_depth) * per_score / (peak * efficiency);
  if (backward) {
    seconds *=
        kAttentionBackward / (kernel == AttentionKernel::flash2 ? constants_.flash2_backward_rate
                                                                : constants_.flash3_backward_rate);
  }
  // These rates are fitted to other shapes and GPUs. Where they fall below what the same products
  // reach with their scores in memory, the fit has failed and not the kernel.
  return {std::clamp(constants_.kernel_launch + seconds, operands.seconds, standard.seconds), 1};
}

}  // namespace meshwright
