#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "planner/ir/communicator_id.h"
#include "planner/ir/program.h"

namespace meshwright {

/// Splits a program's roles into classes of ranks that move in step: those of one class run the
/// same ops, and find the same classes in each of their groups. One rank then stands for its class,
/// and only communication between classes can wait or fail to match. A pipeline stage is one class,
/// which its strides show without a look at any rank.
class RankClasses {
 public:
  explicit RankClasses(const Program& program);

  /// Classes are numbered in the order of their roles.
  [[nodiscard]] int32_t size() const { return static_cast<int32_t>(ranks_.size()); }
  [[nodiscard]] Rank rank(int32_t index) const { return ranks_[index]; }
  [[nodiscard]] const Role& role(int32_t index) const { return *roles_[index]; }

  /// Whether this is a communication op that may join two classes.
  [[nodiscard]] bool crosses(const Op& op) const;

  /// Numbers, from 0, the communicator on which a class runs an op that crosses. Communicators
  /// that join the same classes in the same way have one number.
  size_t communicator(const Op& op, int32_t index);
  /// The classes that it joins.
  [[nodiscard]] const std::vector<int32_t>& members(size_t communicator) const {
    return members_[communicator];
  }

 private:
  bool split_by_strides(const std::map<Group, bool>& groups);
  void split_by_ranks(const std::map<Group, bool>& groups);
  [[nodiscard]] std::vector<int32_t> classes_of(const std::vector<Rank>& ranks) const;

  const Program& program_;
  std::vector<Rank> ranks_;
  std::vector<const Role*> roles_;
  const Grouping* indexed_by_ = nullptr;
  std::vector<int32_t> class_of_;  ///< By a rank's index in that grouping.
  std::map<Group, bool> crosses_;
  std::map<std::pair<CommunicatorId, int32_t>, size_t> numbers_;
  std::vector<std::vector<int32_t>> members_;
};

}  // namespace meshwright
