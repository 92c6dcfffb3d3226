#include "planner/mesh/sampler.h"

#include "planner/mesh/wiring_values.h"

namespace meshwright {
namespace {

/// Unsigned, so that a vast `data_world` wraps round and is no undefined behaviour.
uint64_t strided(uint64_t first, uint64_t stride, uint64_t nth) { return first + nth * stride; }

}  // namespace

int64_t nth_sample(const Wiring& wiring, const Mesh& mesh, Rank rank, int64_t nth) {
  return static_cast<int64_t>(strided(value_on(wiring, Wired::data_rank, mesh, rank),
                                      value_on(wiring, Wired::data_world, mesh, rank), nth));
}

int64_t Shard::operator[](int64_t nth) const {
  return static_cast<int64_t>(strided(first, stride, nth) % samples);
}

Shard epoch_shard(const Wiring& wiring, const Layout& layout, const Mesh& mesh, Rank rank,
                  int64_t samples) {
  const int64_t first = value_on(wiring, Wired::data_rank, mesh, rank);
  const int64_t stride = value_on(wiring, Wired::data_world, mesh, rank);
  Shard shard{first, stride, 0, samples};
  if (first < 0 || first >= stride || samples == 0) return shard;

  const int64_t per_step = layout.micro_batch_size * layout.num_micro_batches;
  switch (wiring.sampler_tail) {
    case SamplerTail::drop: shard.count = samples / stride / per_step * per_step; break;
    case SamplerTail::pad: shard.count = ((samples - 1) / stride / per_step + 1) * per_step; break;
    case SamplerTail::uneven:
      shard.count = first < samples ? (samples - 1 - first) / stride + 1 : 0;
      break;
  }
  return shard;
}

}  // namespace meshwright
