#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/ir/program.h"
#include "planner/nn/recipe.h"

// Data parallelism, ZeRO (Rajbhandari et al., arXiv 1910.02054) and offload, as a pass.
//
// A layer only reads a bucket's whole working weights and adds into its whole gradient. This pass
// decides when those exist. Between steps a rank keeps nothing but its shard of the fp32 master
// weights and of the optimizer's moments.
//
//   zero   working weights are made    the whole gradient lives   and is then
//   0      once a step, by a cast      for the step               all-reduced over dp_sp
//   1      once a step, by a gather    for the step               reduce-scattered over fsdp
//   2      once a step, by a gather    for one backward pass      reduce-scattered over fsdp
//   3      for each use, by a gather   for one backward pass      reduce-scattered over fsdp
//
// Without `reshard`, 3 is lowered as 1, but shards frozen buckets too.
//
// A shard's gradient is all-reduced over `fsdp_replicate` once a step. Experts have groups of their
// own. A frozen bucket has only its working weights, which ZeRO 3 alone shards. Under offload the
// shard lives on the host, and is uploaded on the way to its gather.
namespace meshwright {

/// The ranks that hold the same weights, and how ZeRO divides them.
struct OwnerGroups {
  Group all;
  Group shards;
  Group replicas;
};

OwnerGroups groups_of(Owners owners);

/// How many ranks ZeRO shards such weights over.
int64_t zero_shards(const Job& job, const Mesh& mesh, Owners owners);

/// The key that divides the summed gradients, unless it is known to be 1.
std::optional<Wired> divisor_of(const Wiring& wiring, Owners owners);

/// All that the code of a bucket depends on, besides the bucket.
struct Sharding {
  DType dtype = DType::fp32;
  int64_t zero = 0;  ///< 0 whenever there is only one shard.
  Collective shards;
  bool on_host = false;             ///< The shard, its optimizer state and the update.
  bool has_layer_matrices = false;  ///< That are trained. Some keys of `runtime` cover only those.
  bool streamed = false;            ///< The working weights are made for each use.
  bool scatters_each_pass = false;  ///< Otherwise the whole gradient lives for the step.
  bool under_autocast = false;      ///< Working weights are made only for matrix products.
  bool is_looked_up = false;        ///< No product reads it.
  bool narrow_gradient = false;     ///< It is in `dtype` until it has been scattered.
  bool has_ddp_bucket = false;

  std::vector<Collective> sums;  ///< Of the gradient, besides the reduce-scatter.
  /// The wiring leaves out a sum, so `sums` are over the whole gradient, and the rank just cuts its
  /// shard from the result.
  bool cuts_shard = false;
  bool sums_copies = false;  ///< Over `Replication::group`.
  bool sums_tied = false;
  std::optional<Wired> divisor;
  std::optional<double> norm_share;  ///< If the job clips: what this rank's squares count for.
  int64_t tied_hop = 0;  ///< How many stages away the other copy of a tied bucket is, if anywhere.

  auto operator<=>(const Sharding&) const = default;
};

/// Whether the job's products run under autocast. FSDP casts the weights itself.
bool is_under_autocast(const Recipe& recipe, const Layout& layout);

/// Only the buckets of layers are streamed from the host.
Sharding sharding_of(const Job& job, const Mesh& mesh, const Bucket& bucket, bool in_layer,
                     int64_t tied_hop);

/// The block that holds, gathers, reduces and updates one bucket.
Block bucket_block(const Bucket& bucket, const Sharding& sharding);

}  // namespace meshwright
