#pragma once

#include <cstdint>
#include <vector>

#include "planner/job/framework.h"
#include "planner/plan/framework_rules.h"
#include "planner/plan/plan.h"

namespace meshwright {

/// What a rule is held against: the first of these that has every key that the rule names.
enum class RulePart : uint8_t {
  sharding,   ///< The degrees, with `dp` undivided; `zero` and the offloads.
  mapping,    ///< Also the division of `dp`, `hsdp` and `order`.
  parts,      ///< Also the keys of a pipeline's encoders and VAE.
  batching,   ///< The degrees, micro-batches, schedule and stages.
  recompute,  ///< `recompute` and `recompute_layers` alone.
  whole,
};
template <>
inline constexpr auto kNames<RulePart> =
    names("sharding", "mapping", "parts", "batching", "recompute", "whole");

/// The rules and offers of a plan's framework that a search keeps to.
class SearchRules {
 public:
  explicit SearchRules(const Plan& plan);

  /// If a rule refuses the layout and `why` is empty, that is given the rule's diagnostic.
  [[nodiscard]] bool allows(const Layout& layout, RulePart part, Diagnostics* why = nullptr) const;

 private:
  Plan staged_;  ///< What the search writes has `stage_layers`, which lifts some rules.
  EnumTable<RulePart, std::vector<const FrameworkRule*>> rules_;
  EnumTable<RulePart, std::vector<const Condition*>> offers_;
};

}  // namespace meshwright
