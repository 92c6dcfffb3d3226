#pragma once

#include <cstdint>
#include <vector>

#include "planner/nn/costed_part.h"
#include "planner/nn/model.h"

namespace meshwright {

/// The size of the VAE's own latent. It is not the transformer's where cells are packed.
Extent vae_latent(const VaeShape& vae, const LatentStream& latents, const Workload& workload);

/// The values of the red, green and blue pixels that a latent of that size stands for.
double pixel_values(const VaeShape& vae, const Extent& latent);

struct VaeTiles {
  Extent size;
  int64_t count;
};

/// The pieces in which a VAE takes a latent, the largest first. Without `in_tiles`, each of
/// `ranks` takes a band of the rows.
std::vector<VaeTiles> tiles_of(const VaeShape& vae, const Extent& latent, bool in_tiles,
                               int64_t ranks);

}  // namespace meshwright
