#pragma once

#include <cstdint>

#include "planner/job/wiring.h"
#include "planner/mesh/mesh.h"

// Who reads which data. Shard i of n takes samples i, i + n, and so on.
namespace meshwright {

/// The id of the `nth` sample that a rank reads: `data_rank` + nth × `data_world`. Under a wrong
/// wiring it may be any number.
int64_t nth_sample(const Wiring& wiring, const Mesh& mesh, Rank rank, int64_t nth);

/// The samples that one rank reads in an epoch.
struct Shard {
  int64_t first = 0;
  int64_t stride = 1;
  int64_t count = 0;
  int64_t samples = 0;  ///< Of the data set. A padded tail goes on from its start.

  int64_t operator[](int64_t nth) const;
};

/// Empty if `data_rank` names a shard that does not exist.
Shard epoch_shard(const Wiring& wiring, const Layout& layout, const Mesh& mesh, Rank rank,
                  int64_t samples);

}  // namespace meshwright
