#pragma once

#include <span>
#include <string_view>

#include <nlohmann/json.hpp>

#include "planner/job/layout.h"
#include "tests/planner/dice.h"

namespace meshwright {

/// A random plan's model and workload, with the layout that they are drawn for.
struct RandomJob {
  Dice& dice;
  const Layout& layout;
  nlohmann::ordered_json& model;
  nlohmann::ordered_json& workload;
};

/// Makes a model of a family out of a random `llama` or `wan`.
struct RandomFamily {
  std::string_view name;
  std::string_view base;
  void (*change)(const RandomJob&);
  bool needs_experts = false;
  bool has_joint_prompt = false;  ///< And so takes no `tp_sequence_parallel`.
};

std::span<const RandomFamily> random_families();

}  // namespace meshwright
