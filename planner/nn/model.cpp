#include "planner/nn/model.h"

#include <algorithm>
#include <functional>

#include "planner/base/integers.h"

namespace meshwright {
namespace {

Extent squarest_grid(int64_t cells) {
  Extent best{1, 1, cells};
  for (const int64_t frames : divisors(cells)) {
    if (frames * frames * frames > cells) break;
    for (const int64_t rows : divisors(cells / frames)) {
      const Extent grid{frames, rows, cells / frames / rows};
      if (grid[0] + grid[1] + grid[2] < best[0] + best[1] + best[2]) best = grid;
    }
  }
  return best;
}

}  // namespace

void set_patches(const Model& model, int64_t patches, Workload& workload) {
  std::ranges::transform(squarest_grid(patches), model.diffusion.patch, workload.latent.begin(),
                         std::multiplies{});
  workload.seq_len = diffusion_tokens(model, workload);
}

int64_t diffusion_tokens(const Model& model, const Workload& workload) {
  const auto [frames, rows, columns] = patch_grid(model, workload);
  const bool packed = model.family == Family::magi2;
  return frames * rows * columns + (packed ? workload.audio_len + workload.text_len : 0);
}

}  // namespace meshwright
