#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "planner/job/group.h"

namespace meshwright {

/// What a rank's loss is the mean of: its share of the whole step's tokens, its own tokens in each
/// micro-batch, or those of its `sp` group after they are gathered.
enum class LossMode : uint8_t { global_mean, local_mean, gathered };
template <>
inline constexpr auto kNames<LossMode> = names("global_mean", "local_mean", "gathered");

/// Where a gradient may be partial. `tied` is the copy of a weight on another stage.
enum class GradSum : uint8_t { dp_replicate, dp_shard, sp, tp, tied };
template <>
inline constexpr auto kNames<GradSum> = names("dp_replicate", "dp_shard", "sp", "tp", "tied");

/// Where a sequence shard's positions start.
enum class Positions : uint8_t { global, local };
template <>
inline constexpr auto kNames<Positions> = names("global", "local");

/// What becomes of the samples at the end of an epoch that make no whole step.
enum class SamplerTail : uint8_t { drop, pad, uneven };
template <>
inline constexpr auto kNames<SamplerTail> = names("drop", "pad", "uneven");

/// The integers that a rank's code works out for itself.
enum class Wired : uint8_t {
  data_rank,
  data_world,
  data_seed,
  loss_scale,
  grad_divisor,
  expert_grad_divisor,
  noise_seed,
  init_seed,
  device,
};
template <>
inline constexpr auto kNames<Wired> =
    names("data_rank", "data_world", "data_seed", "loss_scale", "grad_divisor",
          "expert_grad_divisor", "noise_seed", "init_seed", "device");

struct Formula;

/// How the user's own code derives things from its rank. Every default is what is right.
struct Wiring {
  LossMode loss = LossMode::global_mean;
  EnumTable<GradSum, bool> grad_sum{{true, true, true, true, true}};
  std::vector<Group> norm_sum{Group::pp, Group::tp, Group::fsdp, Group::ep};
  bool norm_counts_replicas = false;
  Positions positions = Positions::global;
  bool mask_padding = true;
  SamplerTail sampler_tail = SamplerTail::drop;
  EnumTable<Wired, std::shared_ptr<const Formula>> formulas;  ///< Null where not written.
  int64_t gpus_per_node = 8;  ///< The cluster's, for `local_rank` and `node_rank`.
};

}  // namespace meshwright
