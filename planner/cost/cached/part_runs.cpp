#include "planner/cost/cached/part_runs.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <vector>

#include "planner/cost/kernels.h"
#include "planner/nn/vae_tiles.h"

namespace meshwright {
namespace {

/// How much longer a kernel's FLOPs take than those of a large GEMM in 16 bits.
double slowness_of(EagerKernel::Kind kind, DType dtype, const Gpu& gpu) {
  double peak = gpu.peak(dtype);
  // From Ampere on, PyTorch lets cuDNN convolve fp32 as TF32, at half the rate of 16 bits.
  if (kind == EagerKernel::convolution && gpu.compute_capability >= 80) {
    peak = std::max(peak, gpu.flops / 2);
  }
  if (kind == EagerKernel::convolution) peak *= gpu.constants.convolution_rate;
  const double efficiency =
      kind == EagerKernel::attention ? gpu.flash2_efficiency : gpu.matmul_efficiency;
  return gpu.flops * gpu.matmul_efficiency / (peak * efficiency);
}

/// The host's time to launch the kernels is not counted: the constant that we have for it is that
/// of training, with autograd.
PartRun run_of_pass(const ForwardPass& pass, DType dtype, const Gpu& gpu) {
  const Block no_values;
  const KernelModel kernels(no_values, gpu);
  const Op opaque{.kind = OpKind::opaque};
  const double each = bytes_of(dtype);
  PartRun run{.activations = each * pass.peak()};
  for (const auto& [kind, flops, elements, calls] : pass.kernels()) {
    const OpWork work{flops * slowness_of(kind, dtype, gpu), each * elements, 1};
    run.flops += calls * flops;
    run.seconds += calls * kernels.time_of(opaque, work).seconds;
  }
  return run;
}

/// Each tile, the largest first, goes to the rank that has least so far, as in vLLM-Omni. `seconds`
/// has the time of one of each size.
double busiest_rank(const std::vector<VaeTiles>& tiles, const std::vector<double>& seconds,
                    int64_t ranks) {
  constexpr int64_t kMostDealt = 1 << 12;  // More ranks than that are taken to idle.
  ranks = std::min(ranks, kMostDealt);
  std::priority_queue<double, std::vector<double>, std::greater<>> loads(
      std::greater<>{}, std::vector<double>(ranks));
  double even = 0;
  double most = 0;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const int64_t rounds = tiles[i].count / ranks;
    even += static_cast<double>(rounds) * seconds[i];
    for (int64_t left = tiles[i].count % ranks; left > 0; --left) {
      const double load = loads.top() + seconds[i];
      loads.pop();
      loads.push(load);
      most = std::max(most, load);
    }
  }
  return even + most;
}

PartRun run_of_vae(const CostedPart& part, bool decodes, const Recipe& recipe, const PartMode& mode,
                   const Gpu& gpu) {
  const VaeShape vae = part.vae().value();
  const Extent latent = vae_latent(vae, recipe.model.backbone().latents(), recipe.workload);
  const std::vector<VaeTiles> tiles = tiles_of(vae, latent, mode.in_tiles, mode.ranks);
  const double each = bytes_of(mode.dtype);
  PartRun all;
  std::vector<double> seconds;
  for (const auto& [size, count] : tiles) {
    ForwardPass pass;
    std::invoke(decodes ? &CostedPart::decode : &CostedPart::encode, part, pass, size);
    const PartRun one = run_of_pass(pass, mode.dtype, gpu);
    seconds.push_back(one.seconds);
    all.flops += static_cast<double>(count) * one.flops;
    all.activations = std::max(all.activations, one.activations);
    all.results += decodes ? static_cast<double>(count) * each * pixel_values(vae, size) : 0;
  }
  all.seconds = busiest_rank(tiles, seconds, mode.ranks);
  // Decoded tiles wait until all are done, and are then joined in two copies: by rows, and whole.
  const double video = each * pixel_values(vae, latent);
  all.activations =
      decodes ? all.results + std::max(all.activations, 2 * video) : video + all.activations;
  return all;
}

}  // namespace

PartRun run_of_part(const CostedPart& part, const Recipe& recipe, const PartMode& mode,
                    const Gpu& gpu) {
  const Workload& workload = recipe.workload;
  if (!part.vae()) {
    ForwardPass pass;
    part.encode(pass, {1, 1, workload.text_len});
    PartRun run = run_of_pass(pass, mode.dtype, gpu);
    const double prompts = workload.guidance && is_text_encoder(part) ? 2 : 1;
    run.flops *= prompts;
    run.seconds *= prompts;
    return run;
  }
  PartRun run = run_of_vae(part, !workload.trains(), recipe, mode, gpu);
  if (recipe.model.backbone().latents().condition_channels > 0) {
    const PartRun image = run_of_vae(part, /*decodes=*/false, recipe, mode, gpu);
    run.flops += image.flops;
    run.seconds += image.seconds;
    run.activations = std::max(run.activations, image.activations);
  }
  return run;
}

}  // namespace meshwright
