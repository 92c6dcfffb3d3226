#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "planner/search/search.h"

namespace meshwright {

/// The best of the layouts offered so far. What it holds in the end does not depend on the order in
/// which they came, nor on whether those that `could_enter` turned away were offered.
class TopK {
 public:
  /// `budget` is the most that a layout may allocate. With `one_mesh`, layouts on the same mesh
  /// count as different.
  TopK(int64_t top, double budget, bool one_mesh)
      : top_(top), kept_(std::max(top, kCompared)), budget_(budget), one_mesh_(one_mesh) {}

  /// Whether a layout that takes at least so long, and allocates at least so much, might be kept.
  [[nodiscard]] bool could_enter(double seconds, double bytes) const;
  /// The same, with its rival on the same mesh in mind.
  [[nodiscard]] bool could_enter(const Layout& layout, double seconds, double bytes) const;
  /// And once its verdict is known.
  [[nodiscard]] bool could_enter(const Layout& layout, double seconds,
                                 const Reservation& memory) const;

  /// Of two layouts that cost the same, the one with the lower `number` stays. One that was made
  /// to fill the budget counts for the front as if it took all of it.
  void offer(const Layout& layout, const Cost& cost, int64_t number, bool fills_budget = false);
  void merge(const TopK& other);

  [[nodiscard]] bool has_room() const { return !fastest_.empty(); }
  [[nodiscard]] bool has_fit() const { return has_room() || !tight_.empty(); }
  /// See `Ranking`.
  [[nodiscard]] std::vector<RankedLayout> ranked() const;
  [[nodiscard]] std::vector<RankedLayout> front() const;

 private:
  /// The front holds the fastest layout within each tenth of the budget,
  static constexpr size_t kBands = 10;
  /// unless it is so much slower than the best. Recomputing everything costs a third.
  static constexpr double kSlowest = 1.5;

  /// The first choice is made among so many of the fastest and the front, whatever `top` is.
  static constexpr int64_t kCompared = 10;

  using Kind = std::array<int64_t, 9>;
  struct Entry {
    RankedLayout ranked;
    Kind kind;
    int64_t number;
    bool fills_budget;

    [[nodiscard]] double seconds() const { return ranked.cost.ranked_seconds(); }
    [[nodiscard]] double bytes() const { return ranked.cost.memory.allocated; }
    [[nodiscard]] bool beats(const Entry& other) const;
  };
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  [[nodiscard]] Kind kind_of_layout(const Layout& layout) const;
  [[nodiscard]] size_t band_of(double bytes) const;
  [[nodiscard]] bool could_join_front(double seconds, double bytes) const;
  void add(const std::shared_ptr<const Entry>& entry);
  void keep_in(Entries& entries, const std::shared_ptr<const Entry>& entry) const;
  [[nodiscard]] const Entry& first_choice() const;

  int64_t top_;
  int64_t kept_;
  double budget_;
  bool one_mesh_;
  Entries fastest_;  ///< Of those with room: in order, one of each kind.
  Entries tight_;    ///< Likewise.
  std::array<std::shared_ptr<const Entry>, kBands> bands_;  ///< The fastest up to each.
};

}  // namespace meshwright
