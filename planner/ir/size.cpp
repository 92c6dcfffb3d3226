#include "planner/ir/size.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace meshwright {

LocalInt::LocalInt(Group group, int64_t members, const std::function<int64_t(int64_t)>& at) {
  std::vector<int64_t> values(members);
  for (int64_t i = 0; i < members; ++i) values[i] = at(i);
  const auto [least, most] = std::ranges::minmax(values);
  largest_ = most;
  if (least != most) {
    group_ = group;
    by_member_ = std::move(values);
  }
}

int64_t LocalInt::on(const Mesh& mesh, Rank rank) const {
  return group_ ? by_member_[mesh[*group_].index_of(rank)] : largest_;
}

LocalInt LocalInt::combine(const LocalInt& other,
                           const std::function<int64_t(int64_t, int64_t)>& operation) const {
  if (group_ && other.group_ && group_ != other.group_) {
    throw std::logic_error("local ints that vary over different groups cannot be combined");
  }
  const LocalInt& varying = group_ ? *this : other;
  if (!varying.group_) return operation(largest_, other.largest_);
  return {*varying.group_, std::ssize(varying.by_member_),
          [&](int64_t i) { return operation(at(i), other.at(i)); }};
}

LocalInt length_of(const Runs& runs) {
  LocalInt sum;
  for (const Slice& run : runs) sum = sum + run.length;
  return sum;
}

std::vector<int64_t> indices_on(const Runs& runs, const Mesh& mesh, Rank rank) {
  std::vector<int64_t> indices;
  for (const Slice& run : runs) {
    const int64_t first = run.offset.on(mesh, rank);
    const int64_t end = first + run.length.on(mesh, rank);
    for (int64_t index = first; index < end; ++index) indices.push_back(index);
  }
  return indices;
}

Slice split_evenly(int64_t total, Group group, int64_t members) {
  const int64_t base = total / members;
  const int64_t spare = total % members;
  return {{group, members, [&](int64_t i) { return i * base + std::min(i, spare); }},
          {group, members, [&](int64_t i) { return base + (i < spare ? 1 : 0); }}};
}

Size Size::data_dependent(double expected, int64_t bound) {
  return {bound, expected / static_cast<double>(bound)};
}

Size Size::scaled(int64_t numerator, int64_t denominator) const {
  if (int64_t product = 0; __builtin_mul_overflow(bound_.largest(), numerator, &product)) {
    throw std::overflow_error("a size is past 64 bits");
  }
  Size size = *this;
  size.bound_ = (bound_ * numerator).combine(denominator, std::divides{});
  return size;
}

double expected_elements(const Shape& shape) {
  double product = 1;
  for (const Size& size : shape) product *= size.expected();
  return product;
}

std::vector<int64_t> sizes_on(const Shape& shape, const Mesh& mesh, Rank rank) {
  std::vector<int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Size& size : shape) sizes.push_back(size.bound().on(mesh, rank));
  return sizes;
}

}  // namespace meshwright
