#pragma once

#include "planner/nn/layers.h"

// Mixtures of experts, with no capacity limit: every token reaches the experts that it chose.
namespace meshwright {

/// The router `gate`, the routed `experts` and the `shared_experts` under `name`. Tokens travel to
/// the ranks that hold their experts and back, by uneven all-to-alls over `ep` × `etp`.
Node mixture(const std::string& name, Node x);

/// For `Part::experts_by_head`: a projection cuts each token into heads, each with a router and
/// experts of its own, and another joins them. The heads are split over `tp`, or else over
/// `ulysses`, and padded to divide.
Node multi_head_mixture(const std::string& name, Node x);

}  // namespace meshwright
