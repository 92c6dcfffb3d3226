#include "planner/search/orders.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "planner/base/integers.h"
#include "planner/job/framework.h"

namespace meshwright {
namespace {

/// Up to so many axes, every order is tried.
constexpr size_t kFewAxes = 3;

/// The sizes, in ranks, at which the links change.
std::vector<int64_t> parts_of(const Cluster& cluster) {
  std::vector<int64_t> parts{cluster.nvlink_domain, cluster.gpus_per_node,
                             cluster.gpus_per_node * cluster.nodes_per_switch};
  // Without one switch for all of a node's GPUs, it matters which of them talk.
  if (cluster.node || !cluster.gpu.has_nvswitch) {
    std::ranges::copy(divisors(cluster.gpus_per_node), std::back_inserter(parts));
  }
  std::erase_if(parts, [&](int64_t part) { return part <= 1 || part >= cluster.gpus; });
  return parts;
}

std::vector<int64_t> signature_of(const Layout& layout, const std::vector<int64_t>& parts) {
  constexpr int64_t kWithin = 0;
  constexpr int64_t kBeyond = -1;
  std::vector<int64_t> signature(kCount<Axis> * parts.size() + 1);
  int64_t stride = 1;
  for (const Axis axis : layout.order | std::views::reverse) {
    const int64_t span = stride * layout.degrees[axis];
    if (span == stride) continue;
    for (size_t i = 0; i < parts.size(); ++i) {
      const int64_t part = parts[i];
      signature[static_cast<size_t>(axis) * parts.size() + i] = part % span == 0 ? kWithin
                                                                : stride >= part ? kBeyond
                                                                                 : stride;
    }
    // Expert groups count the ranks of a stage, so `pp` spreads them if it lies inside them.
    if (axis == Axis::pp && !parts.empty()) {
      signature.back() = std::min(stride, layout.ep * layout.etp);
    }
    stride = span;
  }
  return signature;
}

/// `tp` sends the most, and each inner factor of `dp` and `sp` more than its outer one.
bool keeps_talkers_close(const std::vector<Axis>& axes) {
  const auto is_outside = [&](Axis outer, Axis inner) {
    const auto found = std::ranges::find(axes, inner);
    return std::find(found, axes.end(), outer) == axes.end();
  };
  return (axes.back() == Axis::tp || std::ranges::count(axes, Axis::tp) == 0) &&
         is_outside(Axis::dp_replicate, Axis::dp_shard) && is_outside(Axis::ring, Axis::ulysses);
}

}  // namespace

std::vector<AxisOrder> distinct_orders(Layout layout, const Cluster& cluster) {
  const Conventions& conventions = conventions_of(layout.framework);
  const std::vector<int64_t> parts = parts_of(cluster);
  std::vector<AxisOrder> orders;
  std::set<std::vector<int64_t>> seen;
  const auto offer = [&](std::span<const Axis> axes) {
    set_order(layout, axes);
    if (seen.insert(signature_of(layout, parts)).second) orders.push_back(layout.order);
  };
  for (const AxisOrder& order : conventions.orders) offer(order);
  if (!conventions.takes_any_order) return orders;

  std::vector<Axis> axes;
  std::ranges::copy_if(every<Axis>(), std::back_inserter(axes),
                       [&](Axis axis) { return layout.degrees[axis] > 1; });
  while (std::ranges::next_permutation(axes).found) {
    if (axes.size() <= kFewAxes || keeps_talkers_close(axes)) offer(axes);
  }
  return orders;
}

}  // namespace meshwright
