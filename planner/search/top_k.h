#pragma once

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
  /// `budget` is the most that a layout may reserve. With `one_mesh`, layouts on the same mesh
  /// count as different.
  TopK(int64_t top, double budget, bool one_mesh)
      : top_(top), budget_(budget), one_mesh_(one_mesh) {}

  /// Whether a layout that takes at least so long, and reserves at least so much, might be kept.
  [[nodiscard]] bool could_enter(double seconds, double bytes) const;
  /// The same, with its rival on the same mesh in mind.
  [[nodiscard]] bool could_enter(const Layout& layout, double seconds, double bytes) const;

  /// Of two layouts that cost the same, the one with the lower `number` stays. One that was made
  /// to fill the budget counts for the front as if it took all of it.
  void offer(const Layout& layout, const Cost& cost, int64_t number, bool fills_budget = false);
  void merge(const TopK& other);

  [[nodiscard]] bool has_fit() const { return !fastest_.empty(); }
  [[nodiscard]] std::vector<RankedLayout> fastest() const;
  [[nodiscard]] std::vector<RankedLayout> front() const;

 private:
  /// The front holds the fastest layout within each tenth of the budget,
  static constexpr size_t kBands = 10;
  /// unless it is so much slower than the best. Recomputing everything costs a third.
  static constexpr double kSlowest = 1.5;

  using Kind = std::array<int64_t, 9>;
  struct Entry {
    RankedLayout ranked;
    Kind kind;
    int64_t number;
    bool fills_budget;

    [[nodiscard]] double seconds() const { return ranked.cost.ranked_seconds(); }
    [[nodiscard]] double bytes() const { return ranked.cost.memory.reserved; }
    [[nodiscard]] bool beats(const Entry& other) const;
  };
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  [[nodiscard]] Kind kind_of_layout(const Layout& layout) const;
  [[nodiscard]] size_t band_of(double bytes) const;
  [[nodiscard]] bool could_join_front(double seconds, double bytes) const;
  void add(const std::shared_ptr<const Entry>& entry);

  int64_t top_;
  double budget_;
  bool one_mesh_;
  Entries fastest_;                                         ///< In order, one of each kind.
  std::array<std::shared_ptr<const Entry>, kBands> bands_;  ///< The fastest up to each.
};

}  // namespace meshwright
