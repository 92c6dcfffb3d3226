#include "planner/cost/kernels.h"

#include <algorithm>
#include <cmath>

#include "planner/cost/measured.h"

namespace meshwright {
namespace {

/// The side of the piece of a result that one multiprocessor computes at a time.
constexpr double kTile = 128;

/// Past this depth cuBLAS splits a tile among multiprocessors, so the last wave grows no longer.
constexpr double kDeepestTile = 8192;

/// A GPU's `attention_efficiency` is for queries and values of 128 features each.
constexpr double kBenchmarkWidth = 256;

/// Those of an element of the weights, if the product reads some in a format of their own; else 0.
double stored_weight_bytes(const Op& gemm, const Block& block) {
  if (!gemm.updates.empty()) return 0;
  const auto weight = std::ranges::find(gemm.inputs, Use::weights,
                                        [&](ValueId id) { return block.values[id].use; });
  return weight == gemm.inputs.end() ? 0 : block.values[*weight].element_bytes;
}

/// The FLOP rate that stands for the peak of a product in eight bits or four; else 0.
double narrow_peak(const Op& gemm, const Gpu& gpu) {
  if (gemm.variants[Variant::in_fp4]) return gpu.fp4_flops * gpu.constants.fp4_rate;
  if (!gemm.variants[Variant::in_fp8]) return 0;
  return gpu.fp8_flops * gpu.constants.fp8_rate *
         (gemm.variants[Variant::fine_scales] ? gpu.constants.fine_scale_rate : 1);
}

/// Those of the product's own kernel, of which there may be none.
std::span<const GemmTiming> timings_of(const Op& gemm, bool is_grouped, const Profile& profile) {
  if (gemm.variants[Variant::in_fp4] || gemm.variants[Variant::fine_scales]) return {};
  if (!gemm.variants[Variant::in_fp8]) return is_grouped ? profile.grouped_gemm : profile.gemm;
  if (is_grouped) return {};
  return profile.fp8_gemm;
}

/// Muon makes each matrix's update orthogonal in five iterations of three products (Jordan et al.,
/// 2024). The ranks that shard the state share the matrices.
double newton_schulz_flops(const ShardedState& state) {
  constexpr double kIterations = 5;
  double flops = 0;
  for (const Parameter& each : state.bucket.parameters) {
    const auto rows = static_cast<double>(each.own_rows.length.largest());
    const auto columns = static_cast<double>(each.own_columns.length.largest());
    const double side = std::min(rows, columns);
    flops += static_cast<double>(each.own_count.length.largest()) * side *
             (4 * rows * columns + 2 * side * side);
  }
  return kIterations * flops / static_cast<double>(state.shards.members);
}

/// Where arithmetic and memory traffic take about as long, neither hides all of the other.
double roofline(double computing, double moving, double knee) {
  const auto [less, more] = std::minmax(computing, moving);
  return more + knee * less * less / more;
}

KernelTime operator+(const KernelTime& a, const KernelTime& b) {
  return {a.seconds + b.seconds, a.launches + b.launches};
}

}  // namespace

KernelTime KernelModel::time_of(const Op& op, const OpWork& work) const {
  if (work.launches == 0 || op.variants[Variant::absorbed]) return {};
  if (op.kind == OpKind::to_host) return {constants_.sync_stall, 1};
  const bool attends = op.kind == OpKind::attention || op.kind == OpKind::attention_grad;
  const KernelTime time = is_gemm(op.kind)            ? gemm(op, work.launches)
                          : attends                   ? attention(op, work)
                          : op.kind == OpKind::opaque ? opaque(op, work)
                                                      : memory_bound(op, work);
  // A profile times whole ops, as a step runs them.
  const double overhead = times_kernels(gpu_.profile.get()) ? 0
                          : is_from_library(op)
                              ? std::min(1.0, time.launches) * constants_.op_overhead
                              : time.launches * constants_.plain_overhead;
  return {(time.seconds + overhead) * gpu_.slowdown, time.launches};
}

const Profile* KernelModel::profile_for(DType dtype) const {
  const Profile* profile = gpu_.profile.get();
  return profile != nullptr && bytes_of(profile->dtype) == bytes_of(dtype) ? profile : nullptr;
}

double KernelModel::sustained(double timed) const {
  return gpu_.profile->sustained ? timed : timed / gpu_.sustained_rate();
}

KernelTime KernelModel::streaming(double bytes, double launches) const {
  const auto measured =
      gpu_.profile ? seconds_at(gpu_.profile->memory, bytes / launches) : std::nullopt;
  const double rate = constants_.memory_efficiency * gpu_.memory_bandwidth;
  return {launches * measured.value_or(constants_.kernel_launch + bytes / launches / rate),
          launches};
}

KernelTime KernelModel::memory_bound(const Op& op, const OpWork& work) const {
  if (block_.values[handle_of(op)].on_host) return {work.bytes / constants_.host_bandwidth, 1};
  // An optimizer's kernels stand alone, and a profile times whole ops.
  const double extra = block_.sharded_state || times_kernels(gpu_.profile.get()) ? 0
                       : is_from_library(op) ? constants_.extra_traffic
                                             : constants_.plain_traffic;
  const double bytes = work.bytes * (1 + extra) + work.temporary_bytes;
  if (op.variants[Variant::joined]) {
    return {bytes / (constants_.memory_efficiency * gpu_.memory_bandwidth), 0};
  }
  KernelTime time = streaming(bytes, work.launches);
  if (op.variants[Variant::orthogonalized]) {
    time.seconds += newton_schulz_flops(block_.sharded_state.value()) /
                    (gpu_.flops * gpu_.matmul_efficiency * gpu_.sustained_rate());
  }
  if (work.flops == 0) return time;
  // A scan multiplies matrices within its chunks.
  const double peak = gpu_.peak(block_.values[op.inputs[0]].dtype);
  time.seconds =
      std::max(time.seconds, work.flops / (peak * gpu_.matmul_efficiency * gpu_.sustained_rate()));
  // The chunks of a scan follow each other, which leaves multiprocessors idle.
  if (work.launches > 1) time.seconds /= constants_.scan_rate;
  return time;
}

/// Its FLOPs go at the rate of a large GEMM in the type of its first input.
KernelTime KernelModel::opaque(const Op& op, const OpWork& work) const {
  const DType dtype = op.inputs.empty() ? DType::bf16 : block_.values[op.inputs[0]].dtype;
  const double rate = gpu_.peak(dtype) * gpu_.matmul_efficiency * gpu_.sustained_rate();
  const double moving = work.bytes > 0 ? streaming(work.bytes, 1).seconds : 0;
  return {std::max(constants_.kernel_launch + work.flops / rate, moving), 1};
}

/// The input is read once, and written in both of the layouts that narrow products need.
double KernelModel::fp8_cast_seconds(const Op& op, double launches) const {
  const auto [m, n, k, groups] = gemm_of(op, block_);
  const double written = op.variants[Variant::in_fp4] ? 1 : 2;
  const double bytes = groups * m * k * (bytes_of(block_.values[op.inputs[0]].dtype) + written);
  return streaming(bytes, launches).seconds;
}

KernelTime KernelModel::gemm(const Op& op, double launches) const {
  const Gemm size = gemm_of(op, block_);
  const auto [m, n, k, groups] = size;
  const DType stored = block_.values[op.inputs[0]].dtype;
  const bool is_narrow = op.variants[Variant::in_fp8] || op.variants[Variant::in_fp4];
  const DType dtype = op.variants[Variant::in_fp32]                   ? DType::fp32
                      : is_narrow || op.variants[Variant::in_16_bits] ? DType::bf16
                                                                      : stored;

  KernelTime beside{op.variants[Variant::casts_input] ? fp8_cast_seconds(op, launches) : 0};
  double weight_bytes = stored_weight_bytes(op, block_);
  if (op.variants[Variant::unpacks_weights] && weight_bytes > 0) {
    beside = beside + streaming(groups * n * k * (weight_bytes + bytes_of(stored)), launches);
    weight_bytes = 0;
  }
  double result_bytes = bytes_of(stored);
  if (!op.updates.empty()) {
    const double accumulated = element_bytes_of(block_.values[op.updates[0]]);
    if (op.variants[Variant::unfused] && accumulated != bytes_of(stored)) {
      beside = streaming(groups * m * n * (bytes_of(stored) + 2 * accumulated), launches);
    } else {
      result_bytes = 2 * accumulated;
    }
  }

  // Each tile fills its pipeline and writes its result, and the last wave of tiles is partly empty.
  const double idle_area = launches * constants_.gemm_tail * gpu_.multiprocessors * kTile * kTile;
  const double depth = k + constants_.gemm_depth;
  const double flops = 2 * (groups * m * n * depth + idle_area * std::min(depth, kDeepestTile));
  // Transformer Engine gives each expert a product of its own, on several streams.
  const bool is_grouped = groups > launches && !is_from_library(op);
  const auto modelled = [&](double peak, double input_bytes, double other_bytes) {
    const double bytes = size.groups * ((size.m * input_bytes + size.n * other_bytes) * size.k +
                                        size.m * size.n * result_bytes);
    return launches * constants_.kernel_launch +
           (is_grouped ? size.groups * constants_.group_start : 0) +
           roofline(flops / (peak * (is_grouped ? constants_.grouped_rate : 1) *
                             gpu_.matmul_efficiency * gpu_.sustained_rate()),
                    bytes / (constants_.memory_efficiency * gpu_.memory_bandwidth),
                    constants_.roofline_knee);
  };
  const double each = op.variants[Variant::in_fp4] ? bytes_of(Format::nvfp4)
                      : is_narrow                  ? 1
                                                   : bytes_of(stored);
  double seconds =
      modelled(is_narrow ? narrow_peak(op, gpu_) * constants_.narrow_gain : gpu_.peak(dtype), each,
               weight_bytes > 0 ? weight_bytes : each);
  if (const Profile* profile = profile_for(dtype); profile != nullptr && weight_bytes == 0) {
    if (const auto one = gemm_seconds(timings_of(op, is_grouped, *profile), m, n, k)) {
      seconds = groups * sustained(*one);
    }
  }
  return KernelTime{seconds, launches} + beside;
}

// Each product reads or writes every score. Forward, so do softmax and dropout (with its mask);
// backward, each also reads what it saved. Softmax reads only the scores that are not masked.
// Dropout always counts, as in `extra_traffic`: every run that this is held against had it.
KernelTime KernelModel::standard_attention(const Op& op, const OpWork& work) const {
  const auto [heads, queries, keys, width] = attention_sizes(op, block_);
  const DType dtype = block_.values[op.inputs[0]].dtype;
  const double each = bytes_of(dtype);
  const double scores = heads * queries * keys;
  const double passes = op.kind == OpKind::attention_grad ? 2 : 1;
  const double product =
      std::max(scores * width / (gpu_.peak(dtype) * gpu_.sustained_rate() * gpu_.matmul_efficiency),
               scores * each / (constants_.memory_efficiency * gpu_.memory_bandwidth));
  const double softmax = (passes * op.get<Attention>().share + 1) * each;
  const KernelTime between = streaming(scores * (softmax + 2 * each + 1), 2);
  return streaming(work.bytes, 1) + KernelTime{2 * passes * product, 2 * passes} + between;
}

KernelTime KernelModel::attention(const Op& op, const OpWork& work) const {
  // One query a request leaves no tile idle, since the kernel splits the keys among its blocks.
  if (op.get<Attention>().paged) {
    const double rate = gpu_.flops * gpu_.attention_efficiency * gpu_.sustained_rate();
    const double reading = work.bytes / (constants_.decode_efficiency * gpu_.memory_bandwidth);
    return {constants_.decode_start + std::max(work.flops / rate, reading), 1};
  }
  const AttentionKernel asked = op.variants[Variant::standard] ? AttentionKernel::standard
                                : op.variants[Variant::flash2] ? AttentionKernel::flash2
                                                               : gpu_.attention;
  const AttentionKernel kernel = std::min(asked, gpu_.attention);
  const KernelTime standard = standard_attention(op, work);
  if (kernel == AttentionKernel::standard) return standard;

  const auto [heads, queries, keys, width] = attention_sizes(op, block_);
  const bool backward = op.kind == OpKind::attention_grad;
  const DType dtype = block_.values[op.inputs[0]].dtype;
  const double peak = gpu_.peak(dtype) * gpu_.sustained_rate() * constants_.attention_gain;
  const KernelTime operands = streaming(work.bytes, 1);
  const double seen = keys * op.get<Attention>().share;
  if (const Profile* profile = profile_for(dtype)) {
    const double causal_tokens = std::sqrt(2 * queries * seen);
    const auto& timings =
        kernel == AttentionKernel::flash2 ? profile->attention : profile->cudnn_attention;
    const auto measured = attention_seconds(timings, causal_tokens, heads, width / 2, backward);
    if (measured) return {sustained(*measured), 1};
  }
  // As in a GEMM, with a tile of queries as the unit of work.
  const double rows = heads * queries + constants_.attention_tail * gpu_.multiprocessors * kTile;
  const double efficiency =
      kernel == gpu_.attention ? gpu_.attention_efficiency : gpu_.flash2_efficiency;
  const double per_score = 2 * kBenchmarkWidth * (width + constants_.softmax_width) /
                           (kBenchmarkWidth + constants_.softmax_width);
  const double depth = backward ? constants_.attention_backward_depth : constants_.attention_depth;
  double seconds = rows * (seen + depth) * per_score / (peak * efficiency);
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
