#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "planner/mesh/mesh.h"

namespace meshwright {

/// An integer that may differ from rank to rank: an offset, a position, an uneven length. It
/// depends only on a rank's index in one group, so it is as small on a million ranks as on eight.
class LocalInt {
 public:
  LocalInt(int64_t constant = 0) : largest_(constant) {}  // NOLINT(google-explicit-constructor)
  /// `at(i)` for member i of each group of `members` ranks.
  LocalInt(Group group, int64_t members, const std::function<int64_t(int64_t)>& at);

  [[nodiscard]] int64_t on(const Mesh& mesh, Rank rank) const;
  [[nodiscard]] int64_t largest() const { return largest_; }
  [[nodiscard]] std::optional<Group> varies_over() const { return group_; }
  /// Empty if it does not vary.
  [[nodiscard]] const std::vector<int64_t>& by_member() const { return by_member_; }

  /// Rank by rank. If both vary, it must be over the same group.
  [[nodiscard]] LocalInt combine(const LocalInt& other,
                                 const std::function<int64_t(int64_t, int64_t)>& operation) const;

  friend LocalInt operator+(const LocalInt& a, const LocalInt& b) {
    return a.combine(b, std::plus{});
  }
  friend LocalInt operator-(const LocalInt& a, const LocalInt& b) {
    return a.combine(b, std::minus{});
  }
  friend LocalInt operator*(const LocalInt& a, const LocalInt& b) {
    return a.combine(b, std::multiplies{});
  }
  auto operator<=>(const LocalInt&) const = default;

 private:
  [[nodiscard]] int64_t at(int64_t index) const { return group_ ? by_member_[index] : largest_; }

  int64_t largest_;
  std::optional<Group> group_;
  std::vector<int64_t> by_member_;
};

/// The part of a range that each rank holds.
struct Slice {
  LocalInt offset;
  LocalInt length;
  auto operator<=>(const Slice&) const = default;
};

/// Parts of a range, laid end to end: a rank's tokens, say.
using Runs = std::vector<Slice>;

LocalInt length_of(const Runs& runs);

/// Each index that `runs` cover on a rank, in order.
std::vector<int64_t> indices_on(const Runs& runs, const Mesh& mesh, Rank rank);

/// Splits `total` over a group. The first `total % members` of them take one more.
Slice split_evenly(int64_t total, Group group, int64_t members);

/// One dimension of a value: a constant, a local int, or data-dependent (the tokens routed to an
/// expert). The last kind is costed at its expectation. When it is run, each rank's rows are padded
/// with zeros to the most that its cohort has, so that they stay stackable.
class Size {
 public:
  Size(int64_t constant) : bound_(constant) {}        // NOLINT(google-explicit-constructor)
  Size(LocalInt local) : bound_(std::move(local)) {}  // NOLINT(google-explicit-constructor)
  /// Data-dependent, and expected to be the share `fill` of its bound.
  Size(LocalInt bound, double fill) : bound_(std::move(bound)), fill_(fill) {}
  static Size data_dependent(double expected, int64_t bound);

  [[nodiscard]] const LocalInt& bound() const { return bound_; }
  [[nodiscard]] bool depends_on_data() const { return fill_.has_value(); }
  [[nodiscard]] std::optional<double> fill() const { return fill_; }
  /// On the rank where it is largest.
  [[nodiscard]] double expected() const {
    return fill_.value_or(1) * static_cast<double>(bound_.largest());
  }

  /// Times `numerator / denominator`, which must come out whole.
  [[nodiscard]] Size scaled(int64_t numerator, int64_t denominator = 1) const;

  bool operator==(const Size&) const = default;

 private:
  LocalInt bound_;
  std::optional<double> fill_;
};

using Shape = boost::container::small_vector<Size, 3>;

double expected_elements(const Shape& shape);
std::vector<int64_t> sizes_on(const Shape& shape, const Mesh& mesh, Rank rank);

}  // namespace meshwright
