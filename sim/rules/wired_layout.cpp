#include "sim/rules/wired_layout.h"

#include <algorithm>
#include <utility>

#include <boost/algorithm/string/replace.hpp>

#include "planner/mesh/wiring_values.h"

namespace meshwright {

std::vector<const Bucket*> buckets_of(const WiredLayout& subject) {
  std::vector<const Bucket*> buckets;
  if (subject.program == nullptr) return buckets;
  for (const Block* block : blocks_of(*subject.program)) {
    for (const Bucket& bucket : block->buckets) buckets.push_back(&bucket);
  }
  return buckets;
}

const Bucket* find_trained(const WiredLayout& subject,
                           const std::function<bool(const Replication&)>& matches) {
  for (const Bucket* bucket : buckets_of(subject)) {
    if (!bucket->replication.frozen && matches(bucket->replication)) return bucket;
  }
  return nullptr;
}

std::string shown_name(const Parameter& parameter) {
  return '`' + boost::replace_all_copy(parameter.name, "{}", "*") + '`';
}

std::optional<Witness> find_unequal(std::span<const int64_t> values, const Mesh& mesh,
                                    std::span<const Group> groups) {
  for (const Group group : groups) {
    if (mesh[group].size() == 1) continue;
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
      const Rank first = mesh[group].member(rank, 0);
      if (values[first] != values[rank]) return Witness{group, first, rank};
    }
  }
  return std::nullopt;
}

std::optional<Witness> find_equal(std::span<const int64_t> values, const Mesh& mesh, Group group) {
  std::vector<Rank> members = mesh[group].members(0);
  const auto value_on = [&](Rank rank) { return values[rank]; };
  std::ranges::stable_sort(members, {}, value_on);
  const auto found = std::ranges::adjacent_find(members, {}, value_on);
  if (found == members.end()) return std::nullopt;
  return Witness{group, found[0], found[1]};
}

Diagnostic blame(std::string rule, Wired key, const Witness& witness, std::string message,
                 std::string help) {
  return {.rule = std::move(rule),
          .key = plan_key(key),
          .message = std::move(message),
          .help = std::move(help),
          .ranks = {witness.first, witness.second}};
}

}  // namespace meshwright
