#include "planner/nn/model.h"

#include <algorithm>
#include <functional>

#include "planner/base/integers.h"

namespace meshwright {
namespace {

Extent squarest_grid(int64_t cells, bool is_image) {
  Extent best{1, 1, cells};
  for (const int64_t frames : divisors(cells)) {
    if (frames * frames * frames > cells || (is_image && frames > 1)) break;
    for (const int64_t rows : divisors(cells / frames)) {
      const Extent grid{frames, rows, cells / frames / rows};
      if (grid[0] + grid[1] + grid[2] < best[0] + best[1] + best[2]) best = grid;
    }
  }
  return best;
}

}  // namespace

std::vector<LayerRun> runs_of(int64_t layers, const std::function<LayerKind(int64_t)>& kind_of) {
  std::vector<LayerRun> runs;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const LayerKind kind = kind_of(layer);
    if (runs.empty() || runs.back().kind != kind) runs.push_back({kind, 0});
    ++runs.back().count;
  }
  return runs;
}

Extent patch_grid(const LatentStream& latents, const Workload& workload) {
  Extent grid{};
  std::ranges::transform(workload.latent, latents.patch, grid.begin(), std::divides{});
  return grid;
}

int64_t patch_width(const LatentStream& latents) {
  return latents.channels * latents.patch[0] * latents.patch[1] * latents.patch[2];
}

void set_patches(const LatentStream& latents, int64_t patches, Workload& workload) {
  std::ranges::transform(squarest_grid(patches, latents.is_image), latents.patch,
                         workload.latent.begin(), std::multiplies{});
  workload.seq_len = diffusion_tokens(latents, workload);
}

int64_t diffusion_tokens(const LatentStream& latents, const Workload& workload) {
  const auto [frames, rows, columns] = patch_grid(latents, workload);
  const bool packed = latents.prompt == Prompt::packed;
  return frames * rows * columns + (packed ? workload.audio_len + workload.text_len : 0);
}

}  // namespace meshwright
