#pragma once

#include <cstdint>

#include "planner/base/enum_table.h"

namespace meshwright {

/// A way of dividing the world into groups. Programs name these, so they do not depend on the
/// order of the axes; a `Mesh` says which ranks are meant, and may number further groups of its own
/// after these.
enum class Group : uint16_t {
  // The axes, as in `Axis`.
  pp,
  dp_replicate,
  dp_shard,
  cfg,
  ring,
  ulysses,
  tp,
  // Products of axes.
  dp,
  sp,
  dp_sp,
  fsdp,            ///< The ranks over which ZeRO shards.
  fsdp_replicate,  ///< The ranks that hold the same ZeRO shard.
  // These divide the ranks of a stage anew: `etp` innermost, then `ep`, then `expert_dp`.
  ep,
  etp,
  expert_dp,    ///< The ranks that own the same experts,
  expert_fsdp,  ///< and the innermost of them, over which ZeRO shards those.
  /// Neighbours along `tp` that hold the same KV head, when `tp` is wider than the KV heads.
  tp_kv,
  expert_replicate,  ///< The ranks that hold the same shard of the same experts.
  ep_etp,            ///< The ranks that trade tokens. Member i has `ep` index i / etp.
  sequence,          ///< `sp`, but member i has `ring` index i / ulysses whatever the order.
  /// Where `ulysses` splits the heads of a mixture: dp × ring own the same ones, and ZeRO shards
  /// them over dp_shard × ring.
  head_dp,
  head_fsdp,
  stage,  ///< All axes but `pp`.
  world,
  host,  ///< No other rank: what a copy to or from the host's memory is reported under.
};
/// From here on, groups are Meshwright's own and not part of a plan's vocabulary.
inline constexpr Group kFirstInternalGroup = Group::tp_kv;
template <>
inline constexpr auto kNames<Group> = names(
    "pp", "dp_replicate", "dp_shard", "cfg", "ring", "ulysses", "tp", "dp", "sp", "dp_sp", "fsdp",
    "fsdp_replicate", "ep", "etp", "expert_dp", "expert_fsdp", "tp_kv", "expert_replicate",
    "ep_etp", "sequence", "head_dp", "head_fsdp", "stage", "world", "host");

constexpr bool is_axis(Group group) {
  using enum Group;
  return group == pp || group == dp_replicate || group == dp_shard || group == cfg ||
         group == ring || group == ulysses || group == tp;
}

/// Among the groups that a plan can name.
constexpr bool is_expert_group(Group group) {
  using enum Group;
  return group == ep || group == etp || group == expert_dp || group == expert_fsdp;
}

}  // namespace meshwright
