#include "planner/cost/cached/corrections.h"

#include <algorithm>
#include <cmath>

#include "planner/job/layout_table.h"

namespace meshwright {
namespace {

/// Whether the axes that both layouts use lie in the same order.
bool ordered_alike(const Layout& a, const Layout& b) {
  const auto used = [&](const Layout& layout) {
    std::vector<Axis> axes(layout.order.begin(), layout.order.end());
    std::erase_if(axes, [&](Axis axis) { return a.degrees[axis] == 1 || b.degrees[axis] == 1; });
    return axes;
  };
  return used(a) == used(b);
}

}  // namespace

double squared_distance(const Layout& a, const Layout& b) {
  double sum = 0;
  const auto add = [&](int64_t one, int64_t other) {
    sum += std::pow(std::log2(static_cast<double>(one) / static_cast<double>(other)), 2);
  };
  for (const Axis axis : every<Axis>()) add(a.degrees[axis], b.degrees[axis]);
  for_each_layout_key([&]<class T>(const LayoutKey<T>& key) {
    if constexpr (std::is_same_v<T, int64_t>) {
      if (key.traits.is_derived) return;
      if (key.traits.least > 0) return add(a.*key.value, b.*key.value);
    }
    if constexpr (std::is_same_v<T, Recompute>) {
      sum += recomputation_of(a) != recomputation_of(b) ? 1 : 0;
    } else {
      sum += a.*key.value != b.*key.value ? 1 : 0;
    }
  });
  sum += a.hsdp != b.hsdp ? 1 : 0;
  return sum;
}

void Correction::add(const Layout& layout, double measured, double predicted) {
  known_.push_back({layout, std::log(measured / predicted)});
}

double Correction::factor(const Layout& layout) const {
  if (known_.empty()) return 1;
  double weights = 0;
  double sum = 0;
  for (const Known& known : known_) {
    const bool reordered = order_matters_ && !ordered_alike(layout, known.layout);
    const double squared = 1e-9 + squared_distance(layout, known.layout) + (reordered ? 1 : 0);
    const double weight = 1 / (squared * squared);
    weights += weight;
    sum += weight * known.log_factor;
  }
  return std::exp(sum / weights);
}

double Correction::least() const {
  if (known_.empty()) return 1;
  return std::exp(std::ranges::min_element(known_, {}, &Known::log_factor)->log_factor);
}

}  // namespace meshwright
