#include "planner/plan/encoder_stages.h"

#include <algorithm>
#include <cmath>

#include "planner/nn/model_blocks.h"
#include "planner/plan/resolve_pipeline.h"

namespace meshwright {
namespace {

/// Of some blocks, on one rank.
struct BlockLoad {
  double flops = 0;
  double state = 0;        ///< Bytes.
  double activations = 0;  ///< Bytes of all results, if there is a backward pass to save any for.

  void add(const Block& block, const Workload& workload, double times) {
    constexpr double kTrainedBytes = 16;
    flops += times * useful_flops(block, workload);
    for (const Bucket& bucket : block.buckets) {
      state += times * static_cast<double>(bucket.length.largest()) *
               (bucket.replication.frozen ? bytes_of(workload.dtype) : kTrainedBytes);
    }
    const Body& body = block.bodies[Entry::forward];
    if (body.empty() || block.values[body.back().inputs.front()].is_detached) return;
    for (const Op& op : body) {
      for (const ValueId id : op.outputs) activations += times * expected_bytes(block.values[id]);
    }
  }
};

}  // namespace

EncoderLoad encoder_load(const Recipe& recipe, int64_t sp, int64_t tp) {
  if (recipe.model.parts.size() == 1) return {};
  Recipe sized = recipe;
  sized.workload.seq_len = std::max<int64_t>(1, recipe.workload.seq_len);
  const ModelBlocks blocks = model_blocks(sized);
  BlockLoad encoders;
  for (const auto [block, layer] : blocks.encoders.order) {
    const EncoderBlocks::Distinct& each = blocks.encoders.distinct[block];
    encoders.add(each.forward, sized.workload,
                 splits_over_tp(*each.part, tp) ? 1 : static_cast<double>(tp));
  }
  BlockLoad layer;
  for (const auto& [kind, count] : blocks.backbone.runs) {
    layer.add(blocks.backbone.layers.at(kind), sized.workload,
              static_cast<double>(count) / static_cast<double>(recipe.model.backbone().layers));
  }
  const auto repeats = static_cast<double>(sp);
  return {
      repeats * encoders.flops / layer.flops,
      std::max(encoders.state / layer.state, repeats * encoders.activations / layer.activations)};
}

std::optional<std::vector<int64_t>> stages_after_encoders(int64_t layers, int64_t stages,
                                                          double first, int64_t last,
                                                          int64_t least) {
  const double share = (static_cast<double>(layers + last) + first) / static_cast<double>(stages);
  const int64_t own =
      std::clamp<int64_t>(std::llround(std::max(0.0, share - first)), least, layers);
  std::vector<int64_t> counts = balanced_stages(layers - own + last, stages - 1);
  counts.back() -= last;
  if (counts.back() < 0) return std::nullopt;
  counts.insert(counts.begin(), own);
  return counts;
}

}  // namespace meshwright
