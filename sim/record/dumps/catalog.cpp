#include <algorithm>
#include <charconv>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/dump.h"
#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

/// `[0, 2]`
std::vector<Rank> parse_members(std::string_view text) {
  constexpr std::string_view kBetween = "[], ";
  std::vector<Rank> members;
  for (size_t at = text.find_first_not_of(kBetween); at != text.npos;) {
    Rank rank = -1;
    const char* end = std::from_chars(text.data() + at, text.data() + text.size(), rank).ptr;
    if (rank < 0) refuse_dump(fmt::format("{} is no list of ranks", quote(text)));
    members.push_back(rank);
    require_within(std::max(rank, std::ssize(members) - 1), limits::kRanks - 1, "as a rank");
    at = text.find_first_not_of(kBetween, end - text.data());
  }
  std::vector<Rank> sorted = members;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) {
    refuse_dump(fmt::format("{} lists a rank twice", quote(text)));
  }
  return members;
}

}  // namespace

std::string_view Catalog::keep(std::string_view text) {
  if (const auto found = texts_.find(text); found != texts_.end()) return *found;
  constexpr int64_t kOverhead = 64;
  text_bytes_ += std::ssize(text) + kOverhead;
  require_within(text_bytes_, kNameBytes, "bytes of distinct names");
  return *texts_.emplace(text).first;
}

size_t Catalog::group(std::string_view name, const Trace::Config& config) {
  if (const auto found = indices_.find({name, config.members}); found != indices_.end()) {
    return found->second;
  }
  ProcessGroup group{keep(name), keep(config.description), parse_members(config.members)};
  members_ += std::ssize(group.members);
  require_within(members_, kMembers, "members of groups");
  longest_list = std::max(longest_list, std::ssize(group.members));
  // Gloo lists every group under an empty name, each over the last, and as places.
  if (name.empty()) group.members.clear();
  group.is_listed = !group.members.empty();
  indices_[{group.name, keep(config.members)}] = groups.size();
  groups.push_back(std::move(group));
  return groups.size() - 1;
}

void Catalog::count_ops(int64_t count) {
  ops_ += count;
  require_within(ops_, kKeptOps, "groups and ops to keep");
}

}  // namespace meshwright::dumps
