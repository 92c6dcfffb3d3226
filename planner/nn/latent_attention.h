#pragma once

#include <cstdint>
#include <string>

#include "planner/nn/builder.h"

namespace meshwright {

/// DeepSeek's multi-head latent attention. `head_dim` is that of queries and keys, of which
/// the last `rope_dim` features are rotated.
struct LatentAttention {
  int64_t q_rank = 0;  ///< 0: queries are not compressed.
  int64_t kv_rank = 0;
  int64_t rope_dim = 0;
  int64_t value_dim = 0;
};

/// The projections under `name` but for the last, and attention over them.
Node attend_to_latents(const std::string& name, Node x, const LatentAttention& latent,
                       const Rope& rope);

}  // namespace meshwright
