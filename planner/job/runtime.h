#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/job/workload.h"

namespace meshwright {

/// `standard` writes the scores to memory and saves them for the backward pass; the others do not.
enum class AttentionKernel : uint8_t { standard, flash2, flash3 };
template <>
inline constexpr auto kNames<AttentionKernel> = names("standard", "flash2", "flash3");

/// The precision in which linear layers multiply. `fp8` has one scale for a tensor.
enum class MatmulType : uint8_t { bf16, fp16, fp32, fp8, fp8_rowwise, fp8_blockwise, mxfp8, nvfp4 };
template <>
inline constexpr auto kNames<MatmulType> =
    names("bf16", "fp16", "fp32", "fp8", "fp8_rowwise", "fp8_blockwise", "mxfp8", "nvfp4");

constexpr bool is_fp8(MatmulType type) {
  return type >= MatmulType::fp8 && type <= MatmulType::mxfp8;
}

/// How frozen weights or cached keys and values are stored.
enum class Format : uint8_t { bf16, fp16, fp32, fp8, int8, int4, nf4, mxfp4, nvfp4 };
template <>
inline constexpr auto kNames<Format> =
    names("bf16", "fp16", "fp32", "fp8", "int8", "int4", "nf4", "mxfp4", "nvfp4");

/// Of one element, with its share of the scales.
double bytes_of(Format format);

/// How a checkpoint stores the matrices of its blocks.
struct Quantization {
  Format format = Format::fp8;
  std::vector<std::string> skip;  ///< Modules of a layer that it leaves alone. `*` is any text.
  std::optional<double> bits;     ///< Of a weight with its scales, if not as usual for the format.
  bool operator==(const Quantization&) const = default;
};

/// `grouped` multiplies for all of a rank's experts in one launch, and `loop` in one for each.
enum class ExpertKernel : uint8_t { grouped, loop };
template <>
inline constexpr auto kNames<ExpertKernel> = names("grouped", "loop");

/// `muon` takes the matrices of the layers, and leaves the rest to AdamW.
enum class OptimizerKind : uint8_t { adamw, muon };
template <>
inline constexpr auto kNames<OptimizerKind> = names("adamw", "muon");

/// Under `deepep` a token is sent once to each node and each rank that has any of its experts.
enum class ExpertDispatch : uint8_t { all_to_all, deepep };
template <>
inline constexpr auto kNames<ExpertDispatch> = names("all_to_all", "deepep");

/// How the members of a ring get each other's keys and values.
enum class ContextExchange : uint8_t { p2p, all_gather };
template <>
inline constexpr auto kNames<ContextExchange> = names("p2p", "all_gather");

/// What the user's software stack does.
struct Runtime {
  std::optional<AttentionKernel> attention;  ///< Unset: the best that the GPU has.
  bool fused_kernels = true;
  bool overlap_dp = true;
  bool overlap_tp = false;
  DType grad_dtype = DType::fp32;          ///< Of accumulated gradients.
  std::optional<MatmulType> matmul_dtype;  ///< Unset: the workload's.
  std::optional<Format> weight_dtype;  ///< Of frozen matrices. Unset: as the checkpoint has them.
  std::optional<Format> kv_dtype;      ///< Unset: the workload's.
  bool compile = false;                ///< torch.compile fuses chains of pointwise ops.
  bool compile_regions = false;
  ExpertKernel expert_kernel = ExpertKernel::grouped;
  bool reduce_in_place = true;         ///< Under ZeRO 1, a gradient's shard is a view of the whole.
  std::optional<Format> gather_dtype;  ///< Of the layers' working weights. Unset: the workload's.
  OptimizerKind optimizer = OptimizerKind::adamw;
  Format optimizer_dtype = Format::fp32;
  bool master_weights = true;
  bool optimizer_in_backward = false;
  ExpertDispatch ep_dispatch = ExpertDispatch::all_to_all;
  bool overlap_ep = false;
  ContextExchange cp_exchange = ContextExchange::p2p;
  bool expandable_segments = false;
  bool overlap_offload = true;  ///< The copies of `offload_activations` run beside other layers.

  // Where frameworks differ. The defaults are what plain PyTorch does, and `run`.
  bool overlap_tp_backward =
      false;                 ///< A column layer's backward collectives run beside its GEMMs.
  bool overlap_pp = false;   ///< An interleaved schedule posts its receives in advance.
  bool scatter_pp = false;   ///< Each `tp` rank sends its part of what all of them hold.
  bool regather_tp = false;  ///< Saves a column layer's input by token, and gathers it again.
  bool recompute_whole_layer = false;  ///< Even the ops whose results no gradient needs.
  bool fused_projections = false;      ///< Those of one input are one GEMM.
  bool fused_accumulation = false;  ///< A GEMM adds into gradients that are wider than its inputs.
  bool ddp_buckets = false;  ///< Data-parallel ranks keep a second gradient, in the weights' type.
  bool lazy_gradients = true;  ///< A gradient takes memory only once a backward pass has made it.
  int64_t fp32_logit_copies = 0;  ///< That the loss keeps; 0 for a fused one.
  int64_t loss_chunks = 1;      ///< If it keeps none: the pieces of its tokens that the head takes.
  bool fused_rms_norm = false;  ///< RMSNorm is one kernel, even without `fused_kernels`.
  bool autocast = false;        ///< The trained weights are in fp32, and have no other copy.
  bool fsdp_root = false;       ///< ZeRO 3 keeps the embedding and the head gathered.
  bool sync_each_batch = true;  ///< ZeRO 2 and 3 scatter the gradients of each micro-batch.

  // Of a serving engine.
  int64_t batched_tokens = 8192;  ///< The most that one pass takes. A longer prompt goes in chunks.
  double memory_utilization = 1;  ///< The share of a GPU's memory that it may use.

  /// As DeepSpeed trains. The keys that these ask about are of accelerate, and then do nothing.
  [[nodiscard]] bool has_narrow_model() const {
    return master_weights && grad_dtype != DType::fp32;
  }
  [[nodiscard]] bool autocasts() const { return autocast && master_weights && !has_narrow_model(); }
  [[nodiscard]] bool keeps_ends() const { return fsdp_root && !has_narrow_model(); }
  [[nodiscard]] bool syncs_once() const { return !sync_each_batch && !has_narrow_model(); }

  auto operator<=>(const Runtime&) const = default;
};

/// The keys of `runtime` that are on or off.
inline constexpr std::array<std::pair<std::string_view, bool Runtime::*>, 24> kRuntimeSwitches{{
    {"fused_kernels", &Runtime::fused_kernels},
    {"overlap_dp", &Runtime::overlap_dp},
    {"overlap_tp", &Runtime::overlap_tp},
    {"compile", &Runtime::compile},
    {"compile_regions", &Runtime::compile_regions},
    {"reduce_in_place", &Runtime::reduce_in_place},
    {"overlap_tp_backward", &Runtime::overlap_tp_backward},
    {"overlap_pp", &Runtime::overlap_pp},
    {"scatter_pp", &Runtime::scatter_pp},
    {"regather_tp", &Runtime::regather_tp},
    {"recompute_whole_layer", &Runtime::recompute_whole_layer},
    {"fused_projections", &Runtime::fused_projections},
    {"fused_accumulation", &Runtime::fused_accumulation},
    {"ddp_buckets", &Runtime::ddp_buckets},
    {"lazy_gradients", &Runtime::lazy_gradients},
    {"master_weights", &Runtime::master_weights},
    {"optimizer_in_backward", &Runtime::optimizer_in_backward},
    {"overlap_ep", &Runtime::overlap_ep},
    {"overlap_offload", &Runtime::overlap_offload},
    {"expandable_segments", &Runtime::expandable_segments},
    {"fused_rms_norm", &Runtime::fused_rms_norm},
    {"autocast", &Runtime::autocast},
    {"fsdp_root", &Runtime::fsdp_root},
    {"sync_each_batch", &Runtime::sync_each_batch},
}};

/// The kernels of `run` take the time of plain PyTorch's, but save only what fused ones do, and
/// nothing in fp8. This turns the runtime that it reports into the one that gives its memory.
inline Runtime executor_storage(Runtime runtime) {
  runtime.fused_kernels = true;
  runtime.fp32_logit_copies = 0;
  runtime.matmul_dtype.reset();
  return runtime;
}

class Field;

/// Reads a section's keys over `runtime`.
Runtime read_runtime(const Field& field, Runtime runtime);

}  // namespace meshwright
