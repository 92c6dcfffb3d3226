#include "planner/ir/rank_classes.h"

#include <algorithm>

#include "planner/base/diagnostic.h"
#include "planner/base/limits.h"

namespace meshwright {
namespace {

/// The groups that a program's ops name, and whether each carries sends.
std::map<Group, bool> groups_used(const Program& program) {
  std::map<Group, bool> groups;
  for (const Block* block : blocks_of(program)) {
    for (const Body& body : block->bodies.values) {
      for (const Op& op : body) {
        if (!has_peers(op)) continue;
        bool& sends = groups[group_of(op)];
        sends = sends || is_transfer(op.kind);
      }
    }
  }
  return groups;
}

/// Whether strides prove that all members of a group have the same index in `other`.
bool keeps_index(const Grouping& grouping, const Grouping& other) {
  if (grouping.size() == 1 || other.size() == 1) return true;
  if (other.dims.size() > 1 || other.skipped.size > 1 ||
      grouping.device_order != other.device_order) {
    return false;
  }
  const Grouping::Dim axis = other.dims.front();
  if (grouping.skipped.size > 1) return grouping.skipped == axis;
  return std::ranges::all_of(grouping.dims, [&](const Grouping::Dim& dim) {
    return axis.stride % (dim.size * dim.stride) == 0 ||
           dim.stride % (axis.size * axis.stride) == 0;
  });
}

/// Parts the ranks of a class whose marks differ, and returns the number of classes.
size_t split_classes(std::vector<int32_t>& class_of, const std::vector<int64_t>& marks) {
  std::map<std::pair<int32_t, int64_t>, int32_t> numbers;
  for (size_t rank = 0; rank < marks.size(); ++rank) numbers[{class_of[rank], marks[rank]}];
  for (int32_t next = 0; auto& [key, number] : numbers) number = next++;
  for (size_t rank = 0; rank < marks.size(); ++rank) {
    class_of[rank] = numbers[{class_of[rank], marks[rank]}];
  }
  return numbers.size();
}

}  // namespace

RankClasses::RankClasses(const Program& program) : program_(program) {
  const std::map<Group, bool> groups = groups_used(program);
  if (!split_by_strides(groups)) split_by_ranks(groups);
}

/// Each role is a class if each group either stays within a role, or has all roles in it.
bool RankClasses::split_by_strides(const std::map<Group, bool>& groups) {
  const Mesh& mesh = program_.mesh;
  const Grouping& roles = mesh[program_.roles_over];
  if (std::ssize(program_.roles) != roles.size()) return false;
  for (const auto& [group, sends] : groups) {
    const Grouping& grouping = mesh[group];
    if (!grouping.has_every_rank()) return false;
    const bool has_all_roles = grouping == roles || (!sends && group == Group::world);
    if (!has_all_roles && (sends || !keeps_index(grouping, roles))) return false;
    crosses_[group] = has_all_roles && roles.size() > 1;
  }
  indexed_by_ = &roles;
  class_of_.resize(roles.size());
  for (const Role& role : program_.roles) {
    class_of_[role.members.front()] = size();
    ranks_.push_back(roles.member(0, role.members.front()));
    roles_.push_back(&role);
  }
  return true;
}

/// Colour refinement: ranks are parted by the classes in their groups, until that parts no more.
void RankClasses::split_by_ranks(const std::map<Group, bool>& groups) {
  const Mesh& mesh = program_.mesh;
  const Grouping& roles = mesh[program_.roles_over];
  std::vector<int32_t> role_at(roles.size());
  for (int32_t index = 0; const Role& role : program_.roles) {
    for (const int64_t member : role.members) role_at[member] = index;
    ++index;
  }
  indexed_by_ = &mesh[Group::world];
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    class_of_.push_back(role_at[roles.index_of(rank)]);
  }
  size_t count = program_.roles.size();
  int64_t visits = 0;
  for (size_t before = 0; std::exchange(before, count) != count;) {
    for (const auto& [group, sends] : groups) {
      if (visits += mesh.world_size(); visits > limits::kClassVisits) {
        throw Failure(
            Diagnostic{.rule = "input.limit",
                       .message = "it takes too long to find which ranks behave alike",
                       .help = "use fewer ranks, or give the roles over a group of strides"});
      }
      std::vector<int64_t> marks(mesh.world_size(), -1);
      std::map<std::vector<int32_t>, int64_t> kinds;
      crosses_[group] = false;
      for (const std::vector<Rank>& ranks : mesh.groups(group)) {
        const auto& [classes, kind] = *kinds.try_emplace(classes_of(ranks), kinds.size()).first;
        if (classes.size() > 1) crosses_[group] = true;
        // A send's peer depends on the sender's index.
        for (const Rank rank : ranks) {
          marks[rank] = kind * std::ssize(ranks) + (sends ? mesh[group].index_of(rank) : 0);
        }
      }
      count = split_classes(class_of_, marks);
    }
  }
  ranks_.resize(count);
  for (Rank rank = mesh.world_size() - 1; rank >= 0; --rank) ranks_[class_of_[rank]] = rank;
  for (const Rank rank : ranks_) roles_.push_back(&program_.roles[role_at[roles.index_of(rank)]]);
}

std::vector<int32_t> RankClasses::classes_of(const std::vector<Rank>& ranks) const {
  std::vector<int32_t> classes;
  classes.reserve(ranks.size());
  for (const Rank rank : ranks) classes.push_back(class_of_[indexed_by_->index_of(rank)]);
  std::ranges::sort(classes);
  classes.erase(std::ranges::unique(classes).begin(), classes.end());
  return classes;
}

bool RankClasses::crosses(const Op& op) const { return has_peers(op) && crosses_.at(group_of(op)); }

size_t RankClasses::communicator(const Op& op, int32_t index) {
  const CommunicatorId id = communicator_of(op, program_.mesh, ranks_[index]);
  if (const auto known = numbers_.find({id, index}); known != numbers_.end()) return known->second;
  members_.push_back(classes_of(members_of(id, program_.mesh, ranks_[index])));
  for (const int32_t member : members_.back()) numbers_[{id, member}] = members_.size() - 1;
  return members_.size() - 1;
}

}  // namespace meshwright
