#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/ir/block.h"

namespace meshwright {

/// Elements that are consecutive both in a rank's shard of a bucket and in the whole parameter.
struct Run {
  size_t parameter;  ///< Into `Bucket::parameters`.
  int64_t in_shard;
  int64_t in_parameter;
  int64_t length;
};

/// Where each element of a rank's shard comes from. Its padding is in no run.
std::vector<Run> runs_held(const ShardedState& sharded_state, const Mesh& mesh, Rank rank);

/// Writes the test weights into a rank's shard of the bucket of layer `layer`.
void fill_shard(const ShardedState& sharded_state, int64_t layer, const Mesh& mesh, Rank rank,
                std::span<float> shard);

}  // namespace meshwright
