#pragma once

#include <optional>
#include <string>

#include "sim/record/script_rules.h"

namespace meshwright {

struct ReferenceRun {
  ForkServer& server;
  Script script;  ///< As the single rank runs it.
  nlohmann::json settings;
  const Layout& layout;  ///< Of the ranks.
  const Mesh& mesh;
};

struct ReferenceOutcome {
  std::optional<GradientComparison> comparison;
  std::string why_none;
  std::optional<Diagnostic> failure;  ///< If the script does not run on one rank at all.
};

/// Runs the script on one rank, as often as it takes to give that rank the samples and the weights
/// of `ranks`, whose payloads it uses up.
ReferenceOutcome compare_with_reference(const ReferenceRun& reference, Recording& ranks);

}  // namespace meshwright
