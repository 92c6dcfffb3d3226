#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/ir/program.h"
#include "planner/mesh/wiring_values.h"
#include "planner/plan/plan.h"

namespace meshwright {

/// What a rule of wiring judges. The layout may fail to split the model; its mesh is sound.
struct WiredLayout {
  const Plan& plan;
  const Layout& layout;
  const Mesh& mesh;
  const Program* program = nullptr;  ///< Null if none can be built.

  /// That the program was lowered from.
  [[nodiscard]] Job job() const { return {recipe_of(plan), layout}; }
  [[nodiscard]] const Wiring& wiring() const { return plan.wiring; }
  [[nodiscard]] bool writes(Wired key) const { return is_written(plan.wiring, key); }
  [[nodiscard]] std::vector<int64_t> by_rank(Wired key) const {
    return values_by_rank(plan.wiring, key, mesh);
  }
};

/// The buckets of every block, each once. There are none without a program.
std::vector<const Bucket*> buckets_of(const WiredLayout& subject);

/// The first bucket that is trained and is replicated so, or null.
const Bucket* find_trained(const WiredLayout& subject,
                           const std::function<bool(const Replication&)>& matches);

/// In backquotes, with `*` for the layer's number.
std::string shown_name(const Parameter& parameter);

/// Two ranks of one group: the counterexample of most rules.
struct Witness {
  Group group;
  Rank first;
  Rank second;
};

/// The groups whose members work on the same samples. With `dp`, they span the world.
inline constexpr std::array kSampleGroups{Group::tp, Group::sp, Group::cfg, Group::pp};

/// The lowest rank whose value is not that of its group's first member, in the first of `groups`
/// that has one. `values` are by rank.
std::optional<Witness> find_unequal(std::span<const int64_t> values, const Mesh& mesh,
                                    std::span<const Group> groups);

/// Two members of rank 0's group that have the same value.
std::optional<Witness> find_equal(std::span<const int64_t> values, const Mesh& mesh, Group group);

/// An error on `wiring.KEY` that names the witness's ranks.
Diagnostic blame(std::string rule, Wired key, const Witness& witness, std::string message,
                 std::string help);

}  // namespace meshwright
