#include "planner/nn/vae_tiles.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "planner/base/integers.h"

namespace meshwright {
namespace {

/// Pairs of a length and a count. A piece starts at every step, however little is left.
std::vector<std::pair<int64_t, int64_t>> pieces_of_axis(int64_t cells, const Tiling& tiling) {
  if (tiling.size == 0) return {{cells, 1}};
  const int64_t whole = cells < tiling.size ? 0 : (cells - tiling.size) / tiling.step + 1;
  std::vector<std::pair<int64_t, int64_t>> pieces;
  if (whole > 0) pieces.emplace_back(tiling.size, whole);
  for (int64_t start = whole * tiling.step; start < cells; start += tiling.step) {
    pieces.emplace_back(cells - start, 1);
  }
  return pieces;
}

}  // namespace

Extent vae_latent(const VaeShape& vae, const LatentStream& latents, const Workload& workload) {
  const auto [frames, rows, columns] = workload.latent;
  return {(frames - 1) * latents.vae_stride[0] / vae.stride[0] + 1,
          ceil_div(rows * latents.vae_stride[1], vae.stride[1]),
          ceil_div(columns * latents.vae_stride[2], vae.stride[2])};
}

double pixel_values(const VaeShape& vae, const Extent& latent) {
  const Features pixels{
      3,
      {(latent[0] - 1) * vae.stride[0] + 1, latent[1] * vae.stride[1], latent[2] * vae.stride[2]}};
  return pixels.elements();
}

std::vector<VaeTiles> tiles_of(const VaeShape& vae, const Extent& latent, bool in_tiles,
                               int64_t ranks) {
  const Tiling in_time = latent[0] > vae.frames.whole_up_to ? vae.frames : Tiling{};
  const bool is_cut = in_tiles && std::max(latent[1], latent[2]) > vae.space.whole_up_to;
  const int64_t band = ceil_div(latent[1], in_tiles ? 1 : ranks);
  std::vector<VaeTiles> all;
  for (const auto& [frames, times] : pieces_of_axis(latent[0], in_time)) {
    for (const auto& [rows, down] :
         pieces_of_axis(latent[1], is_cut ? vae.space : Tiling{band, band})) {
      for (const auto& [columns, across] :
           pieces_of_axis(latent[2], is_cut ? vae.space : Tiling{})) {
        all.push_back({{frames, rows, columns}, times * down * across});
      }
    }
  }
  std::ranges::stable_sort(all, std::greater{},
                           [&](const VaeTiles& tiles) { return pixel_values(vae, tiles.size); });
  return all;
}

}  // namespace meshwright
