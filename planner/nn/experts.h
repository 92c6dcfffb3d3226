#pragma once

#include <optional>
#include <string>

#include "planner/nn/layers.h"

// Mixtures of experts, with no capacity limit: every token reaches the experts that it chose.
namespace meshwright {

struct MixtureOptions {
  std::string router = "gate";
  std::string shared = "shared_experts";
  Gating gating;
  std::optional<Function> ungated;  ///< The experts are plain MLPs with this function.
  bool bias = false;                ///< Of the router and the routed experts.
  bool weighs_input = false;        ///< A route's weight scales what its expert reads.
  int64_t shared_ffn = 0;    ///< The width of all shared experts, if not that of routed ones.
  bool shared_gate = false;  ///< A sigmoid of `shared_expert_gate` scales the shared experts.
  /// If set, the routed experts read and write so many features, between `fc1_latent_proj` and
  /// `fc2_latent_proj`.
  int64_t latent = 0;
  bool dense_bias = false;  ///< Of those two and of the shared experts.
};

/// A router, the routed `experts` and the shared ones under `name`. Tokens travel to the ranks that
/// hold their experts and back, by uneven all-to-alls over `ep` × `etp`. In a served model, all
/// of those ranks get all tokens instead.
Node mixture(const std::string& name, Node x, const MixtureOptions& options = {});

/// For `Part::experts_by_head`: a projection cuts each token into heads, each with a router and
/// experts of its own, and another joins them. The heads are split over `tp`, or else over
/// `ulysses`, and padded to divide.
Node multi_head_mixture(const std::string& name, Node x, Gating gating);

}  // namespace meshwright
