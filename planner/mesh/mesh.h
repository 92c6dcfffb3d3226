#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/container/static_vector.hpp>

#include "planner/base/diagnostic.h"
#include "planner/job/group.h"
#include "planner/job/layout.h"

namespace meshwright {

/// A partition of the ranks into equal groups, as strides: two ranks share a group when their
/// places differ only along these dimensions. Unless a device order moves them, and but for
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
  /// With it, groups are any lists. It may leave ranks out, whose place is then -1.
  std::shared_ptr<const DeviceOrder> device_order;

  [[nodiscard]] bool has(Rank rank) const {
    return !device_order || device_order->place_of[rank] >= 0;
  }
  [[nodiscard]] bool has_every_rank() const {
    return !device_order || device_order->rank_at.size() == device_order->place_of.size();
  }
  [[nodiscard]] int64_t size() const;
  [[nodiscard]] int64_t index_of(Rank rank) const;
  /// The member at `index` of the group that `rank` is in.
  [[nodiscard]] Rank member(Rank rank, int64_t index) const;
  [[nodiscard]] std::vector<Rank> members(Rank rank) const;

  bool operator==(const Grouping& other) const { return key() == other.key(); }
  bool operator<(const Grouping& other) const { return key() < other.key(); }

  [[nodiscard]] std::tuple<const decltype(dims)&, const Dim&, const DeviceOrder*> key() const {
    return {dims, skipped, device_order.get()};
  }
};

/// The groups of `lists`, which are of one length and share no rank.
Grouping listed_grouping(const RankLists& lists, int64_t world_size);

/// The groups of a program, by name.
class Mesh {
 public:
  /// All but `world` are groups of one, until they are defined.
  explicit Mesh(int64_t world_size);

  /// Ranks fill the grid of a layout's axes row by row, as in PyTorch's `DeviceMesh`.
  /// `kv_copies` is the size of `Group::tp_kv`, and divides `tp`.
  explicit Mesh(const Layout& layout, int64_t kv_copies = 1);

  [[nodiscard]] int64_t world_size() const { return world_size_; }
  [[nodiscard]] const Grouping& operator[](Group group) const {
    const auto number = static_cast<size_t>(group);
    return number < kCount<Group> ? groupings_[group] : further_[number - kCount<Group>].second;
  }
  [[nodiscard]] std::string_view name(Group group) const;

  /// Under one of `Group`'s names, or under a new one.
  Group define(std::string_view name, Grouping grouping);

  // How each rank divides its samples, which expressions of `wiring` name beside its groups.
  [[nodiscard]] int64_t num_micro_batches() const { return num_micro_batches_; }
  [[nodiscard]] int64_t micro_batch_size() const { return micro_batch_size_; }

  /// Every group of that kind, each in ascending order, sorted by first rank.
  [[nodiscard]] std::vector<std::vector<Rank>> groups(Group group) const;

 private:
  int64_t world_size_;
  int64_t num_micro_batches_ = 1;
  int64_t micro_batch_size_ = 1;
  EnumTable<Group, Grouping> groupings_;
  std::vector<std::pair<std::string, Grouping>> further_;
};

}  // namespace meshwright
