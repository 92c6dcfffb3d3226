#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include <boost/container/static_vector.hpp>

#include "planner/diagnostic.h"
#include "planner/spec/layout.h"

namespace meshwright {

/// A way of dividing the world into groups. Programs name these, so they do not depend on the
/// order of the axes; a `Mesh` says which ranks are meant.
enum class Group : uint8_t {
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

/// A partition of the ranks into equal groups, as strides: two ranks share a group when their
/// places differ only along these dimensions. Unless a seating moves them, and but for
/// `Group::sequence`, members are numbered in ascending order of rank.
struct Grouping {
  struct Dim {
    int64_t size;
    int64_t stride;
    auto operator<=>(const Dim&) const = default;
  };
  /// Innermost first, with adjacent ones merged: equal partitions have equal dimensions.
  boost::container::static_vector<Dim, kCount<Axis>> dims;
  /// A dimension that is taken out of a place before `dims` apply, and put back after. The expert
  /// groups count the ranks of one stage, which need not be consecutive.
  Dim skipped{1, 1};
  std::shared_ptr<const Seating> seating;

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] int64_t index_of(Rank rank) const;
  /// The member at `index` of the group that `rank` is in.
  [[nodiscard]] Rank member(Rank rank, int64_t index) const;
  [[nodiscard]] std::vector<Rank> members(Rank rank) const;

  bool operator==(const Grouping& other) const { return key() == other.key(); }
  bool operator<(const Grouping& other) const { return key() < other.key(); }

  [[nodiscard]] std::tuple<const decltype(dims)&, const Dim&, const Seating*> key() const {
    return {dims, skipped, seating.get()};
  }
};

/// Ranks fill the grid of a layout's axes row by row, as in PyTorch's `DeviceMesh`.
class Mesh {
 public:
  /// `kv_copies` is the size of `Group::tp_kv`, and divides `tp`.
  explicit Mesh(const Layout& layout, int64_t kv_copies = 1);

  [[nodiscard]] int64_t world_size() const { return world_size_; }
  [[nodiscard]] const Grouping& operator[](Group group) const { return groupings_[group]; }

  // How each rank divides its samples, which expressions of `wiring` name beside its groups.
  [[nodiscard]] int64_t num_micro_batches() const { return num_micro_batches_; }
  [[nodiscard]] int64_t micro_batch_size() const { return micro_batch_size_; }

  /// Every group of that kind, each in ascending order, sorted by first rank.
  [[nodiscard]] std::vector<std::vector<Rank>> groups(Group group) const;

  /// The ranks of one pipeline stage.
  [[nodiscard]] std::vector<Rank> stage_ranks(int64_t stage) const;

 private:
  int64_t world_size_;
  int64_t num_micro_batches_;
  int64_t micro_batch_size_;
  EnumTable<Group, Grouping> groupings_;
};

}  // namespace meshwright
