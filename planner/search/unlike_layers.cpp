#include "planner/search/unlike_layers.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "planner/nn/model_blocks.h"

namespace meshwright {

std::optional<std::vector<int64_t>> stages_by_flops(const Recipe& recipe, int64_t stages) {
  constexpr double kUnlike = 1.5;
  const Part& part = recipe.model.backbone();
  if (stages > part.layers || part.layer_runs().size() == 1) return std::nullopt;
  const PartBlocks blocks = model_blocks(recipe).backbone;
  std::map<LayerKind, double> of_kind;
  for (const auto& [kind, block] : blocks.layers) {
    of_kind[kind] = useful_flops(block, recipe.workload);
  }
  std::vector<double> flops;
  for (const auto& [kind, count] : blocks.runs) flops.insert(flops.end(), count, of_kind[kind]);
  if (std::ranges::max(flops) < kUnlike * std::ranges::min(flops)) return std::nullopt;

  // Each stage takes the layers that bring it nearest to an equal share of what is left.
  double left =
      std::accumulate(flops.begin(), flops.end(), useful_flops(blocks.head, recipe.workload));
  std::vector<int64_t> counts;
  int64_t next = 0;
  for (int64_t later = stages - 1; later > 0; --later) {
    const double share = left / static_cast<double>(later + 1);
    const int64_t first = next;
    double own = flops[next++];
    while (next < part.layers - later && own + flops[next] / 2 < share) own += flops[next++];
    counts.push_back(next - first);
    left -= own;
  }
  counts.push_back(part.layers - next);
  return counts;
}

}  // namespace meshwright
