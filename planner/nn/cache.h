#pragma once

#include "planner/nn/builder.h"

// What a layer of a served model keeps of each request between its passes. The same code writes the
// prefill and each step of decoding: a pass has `seq_len` new tokens, which follow `cached` others.
namespace meshwright {

/// If not, a model that generates is written as one pass over the whole sequence, which is what the
/// passes are checked against.
inline bool uses_cache(const Builder& builder) { return builder.recipe().workload.capacity > 0; }

/// Whether the pass has one new token of each request, and reads the others from the cache.
inline bool decodes(const Builder& builder) { return builder.recipe().workload.cached > 0; }

/// [slots, batch, features], placed as `like` is, and zero before the prefill. Every pass of a
/// block must ask for the same ones, in the same order.
Node cached_state(Node like, int64_t slots, int64_t features, DType dtype);

/// Token i of `x` goes to slot `first` + i, counted round the slots.
void store(Node x, Node cache, int64_t first);

/// Keys, values or latents.
struct CachedTokens {
  Node cache;
  int64_t visible;  ///< The last new token attends to so many of the first slots, in any order.
};

/// Adds the new tokens to a cache of their own. A `window` or a `chunk` that is not 0 bounds it,
/// and a token then takes the place of one that nothing attends to any more.
CachedTokens append_to_cache(Node x, int64_t window = 0, int64_t chunk = 0);

}  // namespace meshwright
