#include "planner/search/margin.h"

#include <algorithm>
#include <functional>

#include "planner/job/describe_layout.h"

namespace meshwright {

std::pair<int64_t, int64_t> complexity_of(const Layout& layout) {
  const auto axes = std::ranges::count_if(every<Axis>(), [&](Axis axis) {
    return axis != Axis::dp_replicate && axis != Axis::dp_shard && layout.degrees[axis] > 1;
  });
  return {axes, std::ssize(describe_options(layout))};
}

std::vector<Saving> savings_of(const StepTime& faster, const StepTime& slower) {
  std::vector<Saving> savings{{Saving::compute, {}, slower.compute - faster.compute},
                              {Saving::bubble, {}, slower.bubble - faster.bubble}};
  for (const Group group : every<Group>()) {
    savings.push_back({Saving::waiting, group, slower.exposed[group] - faster.exposed[group]});
  }
  std::erase_if(savings, [](const Saving& saving) { return saving.seconds == 0; });
  std::ranges::stable_sort(savings, std::greater{}, &Saving::seconds);
  return savings;
}

}  // namespace meshwright
