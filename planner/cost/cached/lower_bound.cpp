#include "planner/cost/cached/lower_bound.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <map>

#include <boost/container/small_vector.hpp>

#include "planner/cost/cached/timed_block.h"
#include "planner/lower/insert_zero.h"

namespace meshwright {

LayerPass pass_of(const BlockSummary& layer, const Mesh& mesh, Network& network) {
  // A layer's bodies are closed, or have no sync points.
  const auto bodies = timed(layer, mesh, network).bodies;
  return {bodies[Entry::forward].after.seconds, bodies[Entry::backward].after.seconds,
          layer.totals[Entry::forward].net, 0,
          bodies[Entry::forward].after.host + bodies[Entry::backward].after.host};
}

LayerParameterWork parameter_work_of(const std::vector<int32_t>& state_blocks,
                                     const BlockTable& block_table, BlockSummaries blocks,
                                     const Mesh& mesh, Network& network) {
  // Streams run side by side, so it is the busiest that counts.
  using Load = EnumTable<Stream, double>;
  Load gather_each, scatter_each, gather_once,
      reduce_once;  // NOLINT(readability-isolate-declaration)
  double bytes = 0;
  double gradients = 0;
  for (const int32_t slot : state_blocks) {
    const BlockSummary& block = *blocks[slot];
    const ShardedState& sharded_state = block_table.blocks[slot]->sharded_state.value();
    const auto add = [&](Entry entry, Load& load) {
      for (const SyncPoint& sync_point : block.bodies[entry].sync_points) {
        if (sync_point.kind != SyncPoint::open) continue;
        load[sync_point.stream] +=
            call_seconds(block.collectives[sync_point.collective], mesh, network);
      }
    };
    add(Entry::upload, sharded_state.weights_for_each_use ? gather_each : gather_once);
    add(Entry::gather, sharded_state.weights_for_each_use ? gather_each : gather_once);
    add(Entry::scatter, sharded_state.gradient_for_each_pass ? scatter_each : reduce_once);
    add(Entry::reduce, reduce_once);

    bytes += total(block.resident);
    gradients += total(block.bodies[Entry::begin].footprint.net);
    if (sharded_state.weights_for_each_use) continue;
    for (const Entry entry : {Entry::upload, Entry::gather, Entry::await_gather}) {
      bytes += total(block.bodies[entry].footprint.net);
    }
  }
  const auto busiest = [](const Load& load) { return std::ranges::max(load.values); };
  return {busiest(gather_each),
          busiest(scatter_each),
          busiest(gather_once),
          busiest(reduce_once),
          bytes,
          gradients};
}

LayerPass least_of(const LayerPass& one, const LayerPass& other) {
  return {std::min(one.forward, other.forward), std::min(one.backward, other.backward),
          std::min(one.saved, other.saved),     std::min(one.head, other.head),
          std::min(one.host, other.host),       std::min(one.other, other.other)};
}

CommonLayers::CommonLayers(const Model& model) : before{0} {
  const std::vector<LayerRun> runs = model.backbone().layer_runs();
  std::map<LayerKind, int64_t> counts;
  for (const auto& [kind, count] : runs) counts[kind] += count;
  const auto most =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  index = std::distance(counts.begin(), most);
  kinds = counts.size();
  for (const auto& [kind, count] : runs) {
    for (int64_t i = 0; i < count; ++i)
      before.push_back(before.back() + (kind == most->first ? 1 : 0));
  }
}

PipelineLowerBound::PipelineLowerBound(const Layout& layout, const Workload& workload,
                                       const CommonLayers& common)
    : first_chunk_(static_cast<double>(common.before[layout.stage_layers.front()])),
      micro_batches_(static_cast<double>(layout.num_micro_batches)),
      trains_(workload.trains()),
      drains_(!splits_backward(layout)),
      is_listed_(layout.schedule == Schedule::listed || is_v_shaped(layout.schedule)),
      is_one_pass_(is_one_pass(layout)) {
  const Pipeline pipeline = pipeline_of(layout, workload);
  const auto round = static_cast<double>(round_size(pipeline));
  const int64_t with_head =
      stage_at(layout.schedule, pipeline.stages, std::ssize(layout.stage_layers) - 1);
  boost::container::small_vector<double, 64> counts;  // By virtual stage.
  for (int64_t first = 0; const int64_t all : layout.stage_layers) {
    counts.push_back(static_cast<double>(common.before[first + all] - common.before[first]));
    first += all;
  }
  double before = 0;
  for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
    double layers = 0;
    double others = 0;
    double last = 0;
    double fewest = counts[stage];
    for (int64_t chunk = 0; chunk < pipeline.chunks; ++chunk) {
      const int64_t place = place_of(layout.schedule, pipeline.stages, stage, chunk);
      layers += last = counts[place];
      others += static_cast<double>(layout.stage_layers[place]) - last;
      fewest = std::min(fewest, last);
    }
    const size_t kept = stages_.size();
    if (kept > 1 && stages_[kept - 1].layers == layers && stages_[kept - 2].layers == layers &&
        stage + 1 < pipeline.stages) {
      stages_.pop_back();
    }
    stages_.push_back({before, layers, others,
                       fewest * static_cast<double>(in_flight(pipeline, stage)),
                       round * (layers - last) + last, stage == with_head});
    before += counts[stage];
  }
}

LowerBound PipelineLowerBound::of(const LayerPass& pass,
                                  const LayerParameterWork& parameter_work) const {
  const double forward = std::max(pass.forward, parameter_work.gather_each_pass);
  const double backward = trains_ ? std::max({pass.backward, parameter_work.gather_each_pass,
                                              parameter_work.scatter_each_pass})
                                  : 0;
  // A listed schedule, or a V, may do anything between the first use of a chunk and the last.
  const double gather = is_listed_ ? 0 : parameter_work.gather_once;
  const double reduce = is_listed_ ? 0 : parameter_work.reduce_once;
  // All stages wait for the first chunk's weights, and its gradients are the last to be made.
  const double late_start = first_chunk_ * std::max(0.0, gather - forward);
  const double late_end = first_chunk_ * std::max(0.0, reduce - backward);

  const double state = parameter_work.bytes + (is_one_pass_ ? 0 : parameter_work.gradients);
  LowerBound lower_bound;
  for (const auto& [before, layers, others, held, window, has_head] : stages_) {
    const double head = has_head ? pass.head : 0;
    const double filling = before > 0 ? before * forward + late_start : 0;
    const double draining = before > 0 && drains_ ? before * backward + late_end : 0;
    // The head of one micro-batch may run beside the gathers, and that of another beside the sums.
    const double with_traffic = std::max(filling, layers * gather - window * forward - head) +
                                micro_batches_ * (layers * (forward + backward) + head) +
                                std::max(draining, layers * reduce - window * backward - head);
    // Other layers, like the host, may run beside that traffic.
    const double computing = layers * (pass.forward + pass.backward) + others * pass.other + head;
    const double seconds =
        std::max(with_traffic,
                 filling + micro_batches_ * std::max(computing, layers * pass.host) + draining);
    lower_bound = {std::max(lower_bound.seconds, seconds),
                   std::max(lower_bound.bytes, held * pass.saved + layers * state)};
  }
  return lower_bound;
}

}  // namespace meshwright
