#include "planner/cost/cost_model.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>

#include "planner/cost/kernels.h"
#include "planner/models/blocks.h"

namespace meshwright {
namespace {

double forward_flops(const Block& block) {
  double flops = 0;
  for (const Op& op : block.bodies[Entry::forward]) flops += flops_of(op, block);
  return flops;
}

/// The durations of a palette are kept by axis order, so they must agree in the seating too.
bool share_a_palette(const Layout& one, const Layout& other) {
  const auto key = [](const Layout& layout) {
    return std::tie(layout.degrees, layout.zero, layout.recompute, layout.micro_batch_size,
                    layout.tp_sequence_parallel, layout.ep, layout.etp, layout.sp_mode,
                    layout.offload, layout.offload_optimizer, layout.hsdp, layout.hsdp_ignore,
                    layout.framework, layout.seating);
  };
  return key(one) == key(other);
}

/// All ranks keep the pace of the slowest. The greatest of n normal deviates is near the root of
/// 2 ln n. A profile already holds the times of the slowest rank that it ran on.
Cluster at_slowest_pace(Cluster cluster) {
  if (cluster.gpu.profile) return cluster;
  const double deviations = std::sqrt(2 * std::log(static_cast<double>(cluster.gpus)));
  cluster.gpu.slowdown *= 1 + cluster.gpu.constants.speed_spread * deviations;
  return cluster;
}

void add_bytes(const Exchange& leg, double calls, const Mesh& mesh, Network& network,
               Traffic& traffic) {
  Path path{.farthest = Medium::pcie, .shares = {{0, 1}}};
  if (leg.kind != OpKind::copy) path = network.path(mesh[leg.group], pattern_of(leg));
  traffic.farthest = std::max(traffic.farthest, path.farthest);
  if (leg.kind == OpKind::receive) return;
  const double sent = calls * bytes_sent(leg, mesh[leg.group].size());
  traffic.bytes += sent;
  for (const Medium link : every<Medium>()) traffic.bytes_by_link[link] += sent * path.shares[link];
}

}  // namespace

double available_memory(const Cluster& cluster) {
  return std::max(0.0, cluster.gpu.memory - cluster.gpu.context_memory);
}

double model_flops(const Model& model, const Workload& workload) {
  const ModelBlocks blocks = model_blocks({model, workload});
  double sample = forward_flops(blocks.embedding) + forward_flops(blocks.head);
  for (const auto& [kind, block] : blocks.layers) {
    const auto layers = std::ranges::count(std::views::iota(int64_t{0}, model.layers), kind,
                                           std::bind_front(kind_of_layer, std::cref(model)));
    sample += forward_flops(block) * static_cast<double>(layers);
  }
  // Frozen weights need no gradient.
  const double passes = !workload.trains() ? 1 : workload.lora ? 2 : 3;
  return passes * sample * static_cast<double>(workload.global_batch);
}

CostModel::CostModel(const Recipe& recipe, const Cluster& cluster)
    : recipe_(recipe),
      cluster_(at_slowest_pace(cluster)),
      step_flops_(model_flops(recipe.model, recipe.workload)),
      palettes_(recipe),
      summarizer_(cluster_.gpu, recipe.runtime),
      network_(cluster_) {
  if (cluster.measured) learn_from(*cluster.measured);
  constexpr double kBelowRounding = 1 - 1e-9;
  least_time_factor_ = kBelowRounding * time_correction_.least();
  least_reserve_factor_ =
      kBelowRounding * memory_correction_.least() / cluster.gpu.constants.allocator_fill;
}

void CostModel::learn_from(const std::vector<TimedRun>& runs) {
  Cluster bare = cluster_;
  bare.measured = nullptr;
  bare.gpu.slowdown = 1;
  for (const auto& [job, step_time, memory] : runs) {
    bare.gpus = job.layout.world_size();
    const Cost predicted = CostModel(job, bare).cost(job.layout);
    if (step_time) time_correction_.add(job.layout, *step_time, predicted.time.step);
    if (memory) memory_correction_.add(job.layout, *memory, predicted.memory.allocated);
  }
}

LayerPass CostModel::layer_pass(const Layout& layout) {
  const Mesh mesh = mesh_of(recipe_.model, layout);
  std::optional<LayerPass> least;
  for (const auto& [kind, block] : palettes_.layers(layout)) {
    const LayerPass own = pass_of(*summarizer_.summarize(block), mesh, network_);
    least = least_of(own, least.value_or(own));
  }
  const auto& head = summarizer_.summarize(palettes_.head(layout))->bodies;
  least.value().head = head[Entry::forward].compute + head[Entry::backward].compute;
  return least.value();
}

LayerUpkeep CostModel::layer_upkeep(const Layout& layout) {
  const Mesh mesh = mesh_of(recipe_.model, layout);
  const auto own = palette_of(layout);
  std::optional<LayerUpkeep> least;
  for (const auto& [kind, layer] : own->palette.layers) {
    const LayerUpkeep upkeep = upkeep_of(layer.holders, own->palette, own->blocks, mesh, network_);
    least = least_of(upkeep, least.value_or(upkeep));
  }
  return least.value();
}

std::shared_ptr<PaletteSummary> CostModel::palette_of(const Layout& layout) {
  auto& last = last_palettes_[splits_backward(layout) ? 1 : 0];
  if (last && share_a_palette(last->layout, layout)) return last;
  last = std::make_shared<PaletteSummary>(PaletteSummary{layout, palettes_.palette(layout)});
  last->blocks.reserve(last->palette.blocks.size());
  for (const SharedBlock& block : last->palette.blocks) {
    last->blocks.push_back(summarizer_.summarize(block));
  }
  last->outlines = &outlines_[form_of(last->palette)];
  return last;
}

const Durations& CostModel::durations_of(PaletteSummary& palette, const Layout& layout) {
  Durations& durations = palette.durations[layout.order];
  if (!durations.empty()) return durations;
  const Mesh mesh = mesh_of(recipe_.model, layout);
  durations.reserve(palette.blocks.size());
  for (const auto& block : palette.blocks) {
    durations.push_back(meshwright::durations_of(*block, mesh, network_));
  }
  return durations;
}

StageSummaries CostModel::summarize(const Layout& layout) {
  const auto palette = palette_of(layout);
  const bool splits = splits_backward(layout);
  const int64_t pp = layout.pp();
  const auto key = std::tie(splits, pp, layout.stage_layers);
  auto known = palette->outlines->find(key);
  if (known == palette->outlines->end()) {
    known = palette->outlines->emplace(key, outlines_of(palette->palette, recipe_, layout)).first;
  }
  return {palette, &known->second, timetables_.of(pipeline_of(layout, recipe_.workload))};
}

Memory CostModel::memory(const StageSummaries& stages, const Layout& layout, int64_t stage) const {
  const double factor = memory_correction_.factor(layout);
  Bytes by_use =
      peak_bytes(footprints_of(*(*stages.outlines)[stage], stages.palette->blocks, layout.schedule),
                 stages.step, stage);
  for (double& bytes : by_use.values) bytes *= factor;
  const double allocated = total(by_use) + recipe_.workload.extra_memory * factor;
  return {stage, by_use, allocated, allocated / cluster_.gpu.constants.allocator_fill,
          available_memory(cluster_)};
}

Memory CostModel::worst_memory(const StageSummaries& stages, const Layout& layout) const {
  const Outlines& outlines = *stages.outlines;
  Memory worst;
  // Of a run of stages with the same code, the first has the most micro-batches in flight, and the
  // last puts off the most weight gradients. A listed schedule may favour any.
  const auto differs = [&](int64_t stage, int64_t other) {
    return other < 0 || other == layout.pp() || outlines[other] != outlines[stage];
  };
  for (int64_t stage = 0; stage < layout.pp(); ++stage) {
    if (layout.schedule != Schedule::listed && !differs(stage, stage - 1) &&
        !(layout.schedule == Schedule::zero_bubble && differs(stage, stage + 1))) {
      continue;
    }
    const Memory own = memory(stages, layout, stage);
    if (own.allocated > worst.allocated) worst = own;
  }
  return worst;
}

StepTime CostModel::time(const StageSummaries& stages, const Layout& layout,
                         std::optional<int64_t> seen_from) {
  const Durations& durations = durations_of(*stages.palette, layout);
  std::map<const Outline*, StageTime> distinct;
  std::vector<const StageTime*> times;
  times.reserve(stages.outlines->size());
  for (const auto& outline : *stages.outlines) {
    const auto [entry, is_new] = distinct.try_emplace(outline.get());
    if (is_new) {
      entry->second = play(*outline, stages.palette->blocks, durations, layout, recipe_.runtime,
                           cluster_.gpu.constants.overlap_slowdown);
    }
    times.push_back(&entry->second);
  }
  StepTime time = step_time(times, stages.step, seen_from);
  const double factor = time_correction_.factor(layout);
  for (double* part : {&time.step, &time.compute, &time.launching, &time.bubble}) *part *= factor;
  for (double& part : time.exposed.values) part *= factor;
  return time;
}

Cost CostModel::cost(const StageSummaries& stages, const Layout& layout, const Memory& memory) {
  const StepTime time = this->time(stages, layout);
  const double peak = cluster_.gpu.flops * static_cast<double>(layout.world_size());
  return {time, memory, step_flops_ / (peak * time.step),
          static_cast<double>(recipe_.workload.tokens()) / time.step};
}

Cost CostModel::cost(const Layout& layout) {
  const StageSummaries stages = summarize(layout);
  return cost(stages, layout, worst_memory(stages, layout));
}

std::vector<Traffic> CostModel::traffic(const StageSummaries& stages, const Layout& layout,
                                        int64_t stage) {
  const Mesh mesh = mesh_of(recipe_.model, layout);
  const Outline& outline = *(*stages.outlines)[stage];
  const double factor = time_correction_.factor(layout);
  std::vector<Traffic> all;
  const auto add = [&](const Exchange& exchange, double calls) {
    auto own = std::ranges::find(all, exchange.group, &Traffic::group);
    if (own == all.end()) own = all.insert(own, {exchange.group, mesh[exchange.group].size()});
    for (const Exchange& leg : legs_of(exchange, mesh)) add_bytes(leg, calls, mesh, network_, *own);
    if (exchange.kind != OpKind::send) {
      own->seconds += calls * exchange_seconds(exchange, mesh, network_) * factor;
    }
  };
  for (const auto [chunk, phase, calls] : calls_of(stages.step, stage)) {
    for (const auto [unit, entry] : outline.stage.chunks[chunk][phase]) {
      const BlockSummary& block = *stages.palette->blocks[outline.slots[unit]];
      for (const Seam& mark : block.bodies[entry].marks) {
        if (mark.kind == Seam::wait || mark.kind == Seam::close) continue;
        add(block.exchanges[mark.exchange], calls);
      }
    }
  }
  std::ranges::sort(all, {}, &Traffic::group);
  return all;
}

Explanation explain(const Job& job, const Cluster& cluster) {
  CostModel model(job, cluster);
  const StageSummaries stages = model.summarize(job.layout);
  Explanation explanation{model.cost(stages, job.layout, model.worst_memory(stages, job.layout))};
  for (int64_t stage = 0; stage < job.layout.pp(); ++stage) {
    explanation.stages.push_back(model.memory(stages, job.layout, stage));
  }
  explanation.traffic = model.traffic(stages, job.layout, explanation.cost.time.stage);
  explanation.time_correction = model.time_correction().factor(job.layout);
  if (job.layout.actions && timetable_of(pipeline_of(job.layout, job.workload)).deadlocks) {
    explanation.warnings.push_back(
        {"schedule.deadlock", "layout.schedule",
         "these actions deadlock, so the time is that of a step whose stages did not wait",
         "`meshwright check` shows who waits for whom", Severity::warning});
  }
  return explanation;
}

}  // namespace meshwright
