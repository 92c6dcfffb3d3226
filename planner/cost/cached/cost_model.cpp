#include "planner/cost/cached/cost_model.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/encoder_costs.h"
#include "planner/cost/cached/host_memory.h"
#include "planner/cost/cached/serving_cost.h"
#include "planner/lower/insert_zero.h"
#include "planner/nn/inventory.h"
#include "planner/nn/model_blocks.h"

namespace meshwright {
namespace {

/// Of a run of stages with the same code, the first has the most micro-batches in flight, and the
/// last puts off the most weight gradients. A listed schedule may favour any.
bool may_be_fullest(const StageSummaries& stages, const Layout& layout, int64_t stage) {
  const std::vector<int32_t>& codes = stages.invocations->by_stage;
  const auto differs = [&](int64_t other) {
    return other < 0 || other == layout.pp() || codes[other] != codes[stage];
  };
  return layout.schedule == Schedule::listed || differs(stage - 1) ||
         (differs(stage + 1) && splits_backward(layout));
}

double largest_on_stage(const StageSummaries& stages, int64_t stage) {
  double largest = 0;
  for (const auto& passes : stages.invocations->of(stage).passes) {
    for (const SlotInvocation& each : passes[Phase::forward]) {
      largest = std::max(largest, stages.block_table->blocks[each.slot]->largest);
    }
  }
  return largest;
}

/// FSDP makes the gradients' shards on a stream of its own, whose memory no activation can use.
/// Each is as large as the shard of its weights.
double gradient_shards(const StageSummaries& stages, int64_t stage) {
  double bytes = 0;
  for (const int16_t slot : stages.invocations->of(stage).parameter_work->state_blocks) {
    const BlockSummary& bucket = *stages.block_table->blocks[slot];
    const bool scatters = !bucket.bodies[Entry::scatter].sync_points.empty();
    if (scatters && bucket.resident[Use::optimizer] > 0) bytes += bucket.resident[Use::weights];
  }
  return bytes;
}

/// Megatron gathers MXFP8 weights in 16 bits even when it keeps only their casts, which are half of
/// what is counted (`reuse_grad_buf_for_mxfp8_param_ag`). So `gather_dtype` does not tell.
bool may_keep_only_casts(const Runtime& runtime) {
  return runtime.matmul_dtype == MatmulType::mxfp8 && !runtime.gather_dtype &&
         runtime.fused_kernels && runtime.fused_accumulation && !runtime.compile;
}

BackboneMemory backbone_memory(const StageSummaries& stages, int64_t stage) {
  return {total(resident_by_use(stages, stage)), total_peak(stages, stage)};
}

double most_resident(const StageSummaries& stages, const Layout& layout) {
  double most = 0;
  for (int64_t stage = 0; stage < layout.pp(); ++stage) {
    most = std::max(most, total(resident_by_use(stages, stage)));
  }
  return most;
}

/// Where the number of steps is not given, the other parts only decide between equal steps.
double steps_of_request(const Workload& workload) {
  return static_cast<double>(workload.steps > 0 ? workload.steps : limits::kSamplingSteps);
}

void require_drawable(const Job& job) {
  const Layout& layout = job.layout;
  const int64_t passes =
      std::max(job.model.backbone().layers, layout.pp() * layout.virtual_stages) *
      layout.num_micro_batches;
  if (passes <= limits::kDrawnPasses) return;
  throw Failure(Diagnostic{
      .rule = "input.limit",
      .key = "layout",
      .message = fmt::format("a timeline of {} passes through a layer is too long to draw",
                             format_count(passes)),
      .help = fmt::format("lower `global_batch` until there are at most {}",
                          format_count(limits::kDrawnPasses))});
}

}  // namespace

double model_flops(const Model& model, const Workload& workload) {
  const ModelBlocks blocks = model_blocks({model, workload});
  double sample = 0;
  for (const auto [block, layer] : blocks.encoders.order) {
    sample += useful_flops(blocks.encoders.distinct[block].forward, workload);
  }
  const PartBlocks& backbone = blocks.backbone;
  sample += useful_flops(backbone.embedding, workload) + useful_flops(backbone.head, workload);
  for (const auto& [kind, count] : backbone.runs) {
    sample += useful_flops(backbone.layers.at(kind), workload) * static_cast<double>(count);
  }
  return sample * static_cast<double>(workload.global_batch);
}

CostModel::CostModel(const Recipe& recipe, const Cluster& cluster)
    : recipe_(recipe),
      cluster_(at_slowest_pace(cluster)),
      step_flops_(model_flops(recipe.model, recipe.workload)),
      common_layers_(recipe.model),
      stages_(recipe, cluster_.gpu),
      costed_parts_(recipe, cluster_),
      network_(cluster_) {
  if (cluster.measured) learn_from(*cluster.measured);
  constexpr double kBelowRounding = 1 - 1e-9;
  least_time_factor_ = kBelowRounding * time_correction_.least();
  least_memory_factor_ = kBelowRounding * memory_correction_.least();
}

void CostModel::learn_from(const std::vector<TimedRun>& runs) {
  Cluster bare = cluster_;
  bare.measured = nullptr;
  bare.gpu.slowdown = 1;
  for (const auto& [job, step_time, memory, spread] : runs) {
    bare.gpus = job.layout.world_size();
    const Cost predicted = CostModel(job, bare).cost(job.layout);
    if (step_time) time_correction_.add(job.layout, *step_time, predicted.time.step);
    if (memory) memory_correction_.add(job.layout, *memory, predicted.memory.allocated);
  }
}

LayerPass CostModel::layer_pass(const Layout& layout, std::optional<double> other) {
  const Mesh mesh = mesh_of(recipe_.model, layout);
  const bool knows_other = other.has_value();
  std::optional<LayerPass> least;
  for (size_t kind = 0; kind < common_layers_.kinds; ++kind) {
    if (knows_other && kind != common_layers_.index) continue;
    for (const SharedSummary& layer : stages_.layers(layout, kind)) {
      const LayerPass own = pass_of(*layer, mesh, network_);
      const double both_ways = own.forward + own.backward;
      if (kind == common_layers_.index) {
        least = least_of(own, least.value_or(own));
      } else {
        other = std::min(both_ways, other.value_or(both_ways));
      }
    }
  }
  const auto& head = stages_.head(layout)->bodies;
  least.value().head = head[Entry::forward].compute + head[Entry::backward].compute;
  least.value().other = other.value_or(0);
  return least.value();
}

LayerParameterWork CostModel::layer_parameter_work(const Layout& layout) {
  const auto own = stages_.block_table(layout);
  const BlockTable& block_table = own->sharding->block_table;
  const auto& [kind, layer] =
      *std::next(block_table.layers.begin(), static_cast<ptrdiff_t>(common_layers_.index));
  return parameter_work_of(layer.state_blocks, block_table, own->blocks,
                           mesh_of(recipe_.model, layout), network_);
}

Reservation CostModel::reservation(const StageSummaries& stages, const Layout& layout,
                                   int64_t stage) const {
  double peak = total_peak(stages, stage);
  double lasting = lasting_bytes(stages, stage);
  if (!costed_parts_.empty()) {
    const PipelinePeak parts = costed_parts_.peak(layout, backbone_memory(stages, stage));
    peak = parts.total();
    lasting = std::min(lasting, parts.backbone) + parts.weights;
  }
  double holes = largest_on_stage(stages, stage);
  if (layout.zero >= 2 && makes_gradients_late(recipe_.runtime, layout)) {
    // With few activations the peak comes after the backward pass, and has those shards already.
    const double shards = gradient_shards(stages, stage);
    holes += std::clamp(peak - lasting - shards, 0.0, shards);
  }
  const double factor = memory_correction_.factor(layout);
  const double extra = recipe_.workload.extra_memory;
  const Runtime& runtime = recipe_.runtime;
  Reservation memory = reservation_of((peak + extra) * factor, (lasting + extra) * factor,
                                      available_memory(cluster_, layout), runtime,
                                      cluster_.gpu.constants, holes * factor);
  if (may_keep_only_casts(runtime) && recipe_.workload.trains() && layout.zero < 3) {
    memory.low -= factor * peak_by_use(stages, stage)[Use::weights] / 2;
  }
  return memory;
}

std::pair<int64_t, Reservation> CostModel::fullest(const StageSummaries& stages,
                                                   const Layout& layout) const {
  int64_t highest = 0;
  Reservation most;
  for (int64_t stage = 0; stage < layout.pp(); ++stage) {
    if (costed_parts_.empty() && !may_be_fullest(stages, layout, stage)) continue;
    const Reservation own = reservation(stages, layout, stage);
    if (own.allocated > most.allocated) highest = stage;
    most = {std::max(most.allocated, own.allocated), std::max(most.reserved, own.reserved),
            std::max(most.low, own.low), std::max(most.high, own.high), own.available};
  }
  return {highest, most};
}

Memory CostModel::memory(const StageSummaries& stages, const Layout& layout, int64_t stage) const {
  Bytes by_use = peak_by_use(stages, stage);
  PipelinePeak peak{.backbone = total_peak(stages, stage)};
  if (!costed_parts_.empty()) {
    peak = costed_parts_.peak(layout, backbone_memory(stages, stage));
    if (!peak.part.empty()) by_use = peak.backbone > 0 ? resident_by_use(stages, stage) : Bytes{};
    by_use[Use::weights] += peak.weights;
    by_use[Use::activations] += peak.activations;
  }
  const double factor = memory_correction_.factor(layout);
  for (double& bytes : by_use.values) bytes *= factor;
  return {reservation(stages, layout, stage), stage, by_use, peak.part};
}

Memory CostModel::worst_memory(const StageSummaries& stages, const Layout& layout) const {
  const auto [stage, most] = fullest(stages, layout);
  const Memory own = memory(stages, layout, stage);
  return {most, stage, own.by_use, own.part};
}

double CostModel::host_bytes(const StageSummaries& stages, const Layout& layout) const {
  if (costed_parts_.empty()) return bytes_on_fullest_node(stages, layout, cluster_.gpus_per_node);
  std::vector<double> by_stage(layout.pp());
  for (int64_t stage = 0; stage < layout.pp(); ++stage) {
    const double own = bytes_on_host(stages, stage);
    by_stage[stage] =
        own + costed_parts_.on_host(layout, total(resident_by_use(stages, stage)), own);
  }
  return bytes_on_fullest_node(by_stage, layout, cluster_.gpus_per_node);
}

double CostModel::other_parts_seconds(const StageSummaries& stages, const Layout& layout) {
  if (costed_parts_.empty()) return 0;
  return costed_parts_.seconds(layout, most_resident(stages, layout), network_);
}

double CostModel::ranked_seconds(const StageSummaries& stages, const Layout& layout) {
  const double step = step_seconds(stages_.simulate(stages, layout, network_), stages.step);
  const double factor = time_correction_.factor(layout);
  const double others = other_parts_seconds(stages, layout);
  if (recipe_.workload.trains()) return (step + others) * factor;
  return step * factor + others / steps_of_request(recipe_.workload);
}

StepTime CostModel::time(const StageSummaries& stages, const Layout& layout,
                         std::optional<int64_t> seen_from) {
  // The busiest stage ends a run, but one that is asked for may lie inside.
  StepTime time =
      step_time(stages_.simulate(stages, layout, network_),
                seen_from ? ScheduleGraphs().of(stages.step.pipeline) : stages.step, seen_from);
  const StageInvocations& seen = stages.invocations->of(time.stage);
  std::map<std::pair<int32_t, Phase>, double> totals;
  for (const auto [chunk, phase, calls] : calls_of(stages.step, time.stage)) {
    totals[{seen.chunks[chunk].passes, phase}] += calls;
  }
  for (const auto& [routine, calls] : totals) {
    const auto [passes, phase] = routine;
    const TimeBreakdown each = stages_.breakdown(seen.of(passes, phase), phase);
    time.compute += calls * (each.compute + each.launching);
    time.launching += calls * each.launching;
    add_kernels(each.kernels, calls, time.kernels);
    for (const Group group : every<Group>()) time.exposed[group] += calls * each.exposed[group];
  }

  if (recipe_.workload.trains()) {
    // Each step then encodes its samples.
    const double others = other_parts_seconds(stages, layout);
    time.step += others;
    time.compute += others;
    time.kernels[KernelKind::other] += others;
  }
  time.scale(time_correction_.factor(layout));
  return time;
}

Cost CostModel::cost(const StageSummaries& stages, const Layout& layout) {
  const StepTime time = this->time(stages, layout);
  const double peak = cluster_.gpu.flops * static_cast<double>(layout.world_size());
  const double others = recipe_.workload.trains() ? 0 : other_parts_seconds(stages, layout);
  return {time,
          worst_memory(stages, layout),
          step_flops_ / (peak * time.step),
          static_cast<double>(recipe_.workload.tokens()) / time.step,
          host_memory(stages, layout),
          others,
          others / steps_of_request(recipe_.workload)};
}

std::vector<PartCost> CostModel::parts(const StageSummaries& stages, const Layout& layout,
                                       const Cost& cost) {
  const Model& model = recipe_.model;
  const std::vector<PartCost> costed = costed_parts_.costs(layout, network_);
  auto [resident, peak] = backbone_memory(stages, cost.memory.stage);
  const double second = costed_parts_.second_share();
  // Two transformers are taken to have half of the steps each.
  double running = cost.time.step *
                   static_cast<double>(std::max<int64_t>(1, recipe_.workload.steps)) /
                   (second > 0 ? 2 : 1);
  for (const PartCost& part : costed) running -= recipe_.workload.trains() ? part.seconds : 0;
  const bool moves = !costed_parts_.empty() && !recipe_.workload.trains();
  const auto moving = [&](double share) {
    return moves ? costed_parts_.moving_seconds(layout, share * most_resident(stages, layout)) : 0;
  };

  std::vector<PartCost> all;
  for (const auto& [name, parameters] : parameters_by_part(model)) {
    if (const auto own = std::ranges::find(costed, name, &PartCost::name); own != costed.end()) {
      all.push_back(*own);
    } else if (name == model.backbone().name) {
      all.push_back({name, parameters, 0, running + moving(1), resident, peak});
    } else if (model.second_transformer) {
      all.push_back({name, parameters, 0, running + moving(second), second * resident,
                     peak + (second - 1) * resident});
    } else {
      // An encoder comes before the language model, which has the rest.
      const PartCost encoder = encoder_cost(name, {recipe_, layout}, stages, network_);
      const double seconds = encoder.seconds * time_correction_.factor(layout);
      all.push_back({name, parameters, 0, seconds, encoder.weights, encoder.memory});
      running -= seconds;
      if (cost.memory.stage > 0) continue;
      resident -= encoder.weights;
      peak = std::max(resident, peak - encoder.memory);
    }
  }
  return all;
}

std::vector<Traffic> CostModel::traffic(const StageSummaries& stages, const Layout& layout,
                                        int64_t stage) {
  const Mesh mesh = mesh_of(recipe_.model, layout);
  const StageInvocations& invocations = stages.invocations->of(stage);
  const double factor = time_correction_.factor(layout);
  std::vector<Traffic> all;
  for (const auto [chunk, phase, calls] : calls_of(stages.step, stage)) {
    for (const SlotInvocation& invocation :
         invocations.of(invocations.chunks[chunk].passes, phase)) {
      const BlockSummary& block = *stages.block_table->blocks[invocation.slot];
      for (const SyncPoint& sync_point : block.bodies[invocation.entry].sync_points) {
        if (sync_point.kind == SyncPoint::wait || sync_point.kind == SyncPoint::close) continue;
        add_traffic(block.collectives[sync_point.collective], calls, mesh, network_, all);
      }
    }
  }
  for (Traffic& each : all) each.seconds *= factor;
  return all;
}

Explanation explain(const Job& job, const Cluster& cluster) {
  if (job.workload.generates()) return explain_serving(job, cluster);
  CostModel model(job, cluster);
  const StageSummaries stages = model.summarize(job.layout);
  Explanation explanation{model.cost(stages, job.layout)};
  for (int64_t stage = 0; stage < job.layout.pp(); ++stage) {
    explanation.stages.push_back(model.memory(stages, job.layout, stage));
  }
  explanation.traffic = model.traffic(stages, job.layout, explanation.cost.time.stage);
  explanation.parts = model.parts(stages, job.layout, explanation.cost);
  explanation.time_correction = model.time_correction().factor(job.layout);
  if (job.layout.actions && schedule_graph_of(pipeline_of(job.layout, job.workload)).deadlocks) {
    explanation.warnings.push_back(
        {"schedule.deadlock", "layout.schedule",
         "these actions deadlock, so the time is that of a step whose stages did not wait",
         "`meshwright check` shows who waits for whom", Severity::warning});
  }
  return explanation;
}

Timeline timeline_of(const Job& job, const Cluster& cluster, int64_t most_ops) {
  if (job.workload.generates()) return timeline_of_decoding(job, cluster, most_ops);
  require_drawable(job);
  const double pace = CostModel(job, cluster).time_correction().factor(job.layout);
  return timeline_of(lower(job), cluster, most_ops, pace);
}

}  // namespace meshwright
