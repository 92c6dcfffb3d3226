#include "planner/cost/cached/stages.h"

#include <algorithm>
#include <utility>

#include "planner/lower/lower.h"

namespace meshwright {
namespace {

/// Each takes about 15 KiB.
constexpr size_t kMostKept = 4096;

std::vector<TimedBlock> all_timed(const std::vector<SharedSummary>& blocks, const Mesh& mesh,
                                  Network& network) {
  std::vector<TimedBlock> all;
  all.reserve(blocks.size());
  for (const SharedSummary& block : blocks) all.push_back(timed(*block, mesh, network));
  return all;
}

const ParameterWorkFootprint<double>& parameter_work_totals(const StageSummaries& stages,
                                                            int64_t stage) {
  const ParameterWorkInvocations* invocations = stages.invocations->of(stage).parameter_work;
  const auto [own, is_new] = stages.block_table->sharding->footprints.try_emplace(invocations);
  if (is_new)
    own->second = parameter_work_footprint<double>(*invocations, stages.block_table->blocks);
  return own->second;
}

}  // namespace

Stages::Stages(const Recipe& recipe, const Gpu& gpu)
    : recipe_(recipe),
      block_tables_(recipe),
      summarizer_(gpu),
      simulator_(recipe.runtime, gpu.constants.overlap_slowdown) {}

std::vector<SharedSummary> Stages::layers(const Layout& layout, std::optional<size_t> kind) {
  std::vector<SharedSummary> all;
  for (const SharedBlock& block : block_tables_.layers(layout, kind)) {
    all.push_back(summarizer_.summarize(block));
  }
  return all;
}

std::shared_ptr<ShardingSummary> Stages::sharding_of(const Layout& layout) {
  if (kept_ > kMostKept) {
    shardings_.clear();
    kept_ = 0;
  }
  auto& sharding = shardings_[{sharding_key(layout), leading_share(layout).is_all(),
                               is_v_shaped(layout.schedule)}];
  if (sharding) return sharding;
  ++kept_;
  sharding = std::make_shared<ShardingSummary>(ShardingSummary{block_tables_.block_table(layout)});
  sharding->forms[leading_share(layout)] = invocation_lists_->form(sharding->block_table);
  for (int32_t slot = 0; SharedBlock& block : sharding->block_table.blocks) {
    if (slot++ < sharding->block_table.passes) {
      block = nullptr;
    } else {
      sharding->blocks.push_back(summarizer_.summarize(block));
    }
  }
  return sharding;
}

std::shared_ptr<BlockTableSummary> Stages::block_table(const Layout& layout) {
  auto& last = last_block_tables_[is_v_shaped(layout.schedule) ? 2
                                  : splits_backward(layout)    ? 1
                                                               : 0][layout.recompute]
                                 [leading_share(layout).is_all() ? 1 : 0];
  if (last && blocks_key(last->layout) == blocks_key(layout) &&
      last->layout.recompute_layers.is_all() == layout.recompute_layers.is_all())
    return last;
  last = std::make_shared<BlockTableSummary>(BlockTableSummary{layout, sharding_of(layout)});
  last->passes.reserve(last->sharding->block_table.passes);
  for (const SharedBlock& block : block_tables_.passes(layout)) {
    last->passes.push_back(summarizer_.summarize(block));
  }
  last->blocks.reserve(last->sharding->block_table.blocks.size());
  for (const auto* part : {&last->passes, &last->sharding->blocks}) {
    for (const SharedSummary& block : *part) last->blocks.push_back(block.get());
  }
  return last;
}

StageSummaries Stages::summarize(const Layout& layout) {
  auto own = block_table(layout);
  const auto [known, is_new] = own->sharding->forms.try_emplace(leading_share(layout));
  if (is_new) known->second = invocation_lists_->form(block_tables_.block_table(layout));
  const int32_t form = known->second;
  const PipelineInvocations* invocations = invocation_lists_->find(form, layout);
  if (invocations == nullptr) {
    const BlockTable whole = block_tables_.block_table(layout);
    invocations =
        invocation_lists_->add(form, layout, stage_templates_of(whole, recipe_, layout), whole);
  }
  return {std::move(own), invocations,
          schedule_graphs_->of(pipeline_of(layout, recipe_.workload), invocations->run_ends)};
}

const BlockTableSummary::Ordered& Stages::ordered(BlockTableSummary& block_table,
                                                  const Layout& layout, Network& network) {
  const auto [entry, is_new] = block_table.orders.try_emplace(layout.order);
  BlockTableSummary::Ordered& own = entry->second;
  if (!is_new) return own;

  ShardingSummary& sharding = *block_table.sharding;
  auto shared = sharding.orders.find(layout.order);
  if (shared == sharding.orders.end()) {
    ++kept_;
    const Mesh mesh = mesh_of(recipe_.model, layout);
    ShardingSummary::Ordered made{mesh, all_timed(sharding.blocks, mesh, network)};
    shared = sharding.orders.emplace(layout.order, std::move(made)).first;
  }
  own.sharding = &shared->second;
  own.passes = all_timed(block_table.passes, own.sharding->mesh, network);
  own.blocks.reserve(block_table.blocks.size());
  for (const auto* part : {&own.passes, &own.sharding->blocks}) {
    for (const TimedBlock& block : *part) own.blocks.push_back(&block);
  }
  return own;
}

std::span<const StageTime* const> Stages::simulate(const StageSummaries& stages,
                                                   const Layout& layout, Network& network) {
  const BlockTableSummary::Ordered& block_table = ordered(*stages.block_table, layout, network);
  const std::vector<StageInvocations>& distinct = stages.invocations->distinct;
  size_t buckets = 0;
  for (const StageInvocations& stage : distinct)
    buckets = std::max(buckets, stage.parameter_work->state_blocks.size());
  simulator_.prepare(layout, block_table.blocks, buckets);

  distinct_times_.resize(std::max(distinct_times_.size(), distinct.size()));
  for (size_t i = 0; i < distinct.size(); ++i) {
    const auto [parameter_work, is_new] =
        block_table.sharding->parameter_works.try_emplace(distinct[i].parameter_work);
    if (is_new) parameter_work->second = simulator_.simulate(*distinct[i].parameter_work);
    simulator_.simulate(distinct[i], parameter_work->second, distinct_times_[i]);
  }
  times_.clear();
  for (const int32_t i : stages.invocations->by_stage) times_.push_back(&distinct_times_[i]);
  return times_;
}

double total_peak(const StageSummaries& stages, int64_t stage) {
  return peak_of(stages.invocations->of(stage), parameter_work_totals(stages, stage),
                 stages.block_table->blocks, stages.step, stage);
}

double lasting_bytes(const StageSummaries& stages, int64_t stage) {
  const ParameterWorkFootprint<double>& own = parameter_work_totals(stages, stage);
  return own.resident + own.begin.net;
}

Bytes resident_by_use(const StageSummaries& stages, int64_t stage) {
  const StageInvocations& invocations = stages.invocations->of(stage);
  return parameter_work_footprint<Bytes>(*invocations.parameter_work, stages.block_table->blocks)
      .resident;
}

Bytes peak_by_use(const StageSummaries& stages, int64_t stage) {
  const StageInvocations& invocations = stages.invocations->of(stage);
  const BlockSummaries blocks = stages.block_table->blocks;
  return peak_of(invocations, parameter_work_footprint<Bytes>(*invocations.parameter_work, blocks),
                 blocks, stages.step, stage);
}

}  // namespace meshwright
