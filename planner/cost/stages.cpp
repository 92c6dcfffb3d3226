#include "planner/cost/stages.h"

#include <algorithm>
#include <utility>

#include "planner/program/lower.h"

namespace meshwright {
namespace {

/// Each takes about 15 KiB.
constexpr size_t kMostKept = 4096;

bool share_a_palette(const Layout& one, const Layout& other) {
  const auto key = [](const Layout& layout) {
    return std::tie(layout.zero, layout.recompute_modules, layout.micro_batch_size, layout.degrees,
                    layout.tp_sequence_parallel, layout.ep, layout.etp, layout.sp_mode,
                    layout.offload, layout.offload_optimizer, layout.hsdp, layout.hsdp_ignore,
                    layout.framework, layout.seating);
  };
  return key(one) == key(other);
}

std::vector<TimedBlock> all_timed(const std::vector<SharedSummary>& blocks, const Mesh& mesh,
                                  Network& network) {
  std::vector<TimedBlock> all;
  all.reserve(blocks.size());
  for (const SharedSummary& block : blocks) all.push_back(timed(*block, mesh, network));
  return all;
}

}  // namespace

Stages::Stages(const Recipe& recipe, const Gpu& gpu)
    : recipe_(recipe),
      palettes_(recipe),
      summarizer_(gpu, recipe.runtime, dropout_of(recipe.workload)),
      player_(recipe.runtime, gpu.constants.overlap_slowdown) {}

std::vector<SharedSummary> Stages::layers(const Layout& layout) {
  std::vector<SharedSummary> all;
  for (const SharedBlock& block : palettes_.layers(layout)) {
    all.push_back(summarizer_.summarize(block));
  }
  return all;
}

std::shared_ptr<ShardingSummary> Stages::sharding_of(const Layout& layout) {
  if (kept_ > kMostKept) {
    shardings_.clear();
    kept_ = 0;
  }
  auto& sharding =
      shardings_[{layout.degrees, layout.zero, layout.tp_sequence_parallel, layout.ep, layout.etp,
                  layout.sp_mode, layout.offload, layout.offload_optimizer,
                  layout.hsdp ? layout.hsdp->shard : 0, layout.framework, layout.seating,
                  layout.hsdp_ignore, layout.recompute_layers.is_all()}];
  if (sharding) return sharding;
  ++kept_;
  sharding = std::make_shared<ShardingSummary>(ShardingSummary{palettes_.palette(layout)});
  sharding->forms[layout.recompute_layers] = scores_->form(sharding->palette);
  for (int32_t slot = 0; SharedBlock& block : sharding->palette.blocks) {
    if (slot++ < sharding->palette.passes) {
      block = nullptr;
    } else {
      sharding->blocks.push_back(summarizer_.summarize(block));
    }
  }
  return sharding;
}

std::shared_ptr<PaletteSummary> Stages::palette(const Layout& layout) {
  auto& last = last_palettes_[splits_backward(layout) ? 1 : 0][layout.recompute]
                             [layout.recompute_layers.is_all() ? 1 : 0];
  if (last && share_a_palette(last->layout, layout)) return last;
  last = std::make_shared<PaletteSummary>(PaletteSummary{layout, sharding_of(layout)});
  last->passes.reserve(last->sharding->palette.passes);
  for (const SharedBlock& block : palettes_.passes(layout)) {
    last->passes.push_back(summarizer_.summarize(block));
  }
  last->blocks.reserve(last->sharding->palette.blocks.size());
  for (const auto* part : {&last->passes, &last->sharding->blocks}) {
    for (const SharedSummary& block : *part) last->blocks.push_back(block.get());
  }
  return last;
}

StageSummaries Stages::summarize(const Layout& layout) {
  auto own = palette(layout);
  const auto [known, is_new] = own->sharding->forms.try_emplace(layout.recompute_layers);
  if (is_new) known->second = scores_->form(palettes_.palette(layout));
  const int32_t form = known->second;
  const PipelineScore* score = scores_->find(form, layout);
  if (score == nullptr) {
    const Palette whole = palettes_.palette(layout);
    score = scores_->add(form, layout, outlines_of(whole, recipe_, layout), whole);
  }
  return {std::move(own), score,
          timetables_->of(pipeline_of(layout, recipe_.workload), score->run_ends)};
}

const PaletteSummary::Ordered& Stages::ordered(PaletteSummary& palette, const Layout& layout,
                                               Network& network) {
  const auto [entry, is_new] = palette.orders.try_emplace(layout.order);
  PaletteSummary::Ordered& own = entry->second;
  if (!is_new) return own;

  ShardingSummary& sharding = *palette.sharding;
  auto shared = sharding.orders.find(layout.order);
  if (shared == sharding.orders.end()) {
    ++kept_;
    const Mesh mesh = mesh_of(recipe_.model, layout);
    ShardingSummary::Ordered made{mesh, all_timed(sharding.blocks, mesh, network)};
    shared = sharding.orders.emplace(layout.order, std::move(made)).first;
  }
  own.sharding = &shared->second;
  own.passes = all_timed(palette.passes, own.sharding->mesh, network);
  own.blocks.reserve(palette.blocks.size());
  for (const auto* part : {&own.passes, &own.sharding->blocks}) {
    for (const TimedBlock& block : *part) own.blocks.push_back(&block);
  }
  return own;
}

std::span<const StageTime* const> Stages::play(const StageSummaries& stages, const Layout& layout,
                                               Network& network) {
  const PaletteSummary::Ordered& palette = ordered(*stages.palette, layout, network);
  const std::vector<StageScore>& distinct = stages.score->distinct;
  size_t buckets = 0;
  for (const StageScore& stage : distinct)
    buckets = std::max(buckets, stage.upkeep->holders.size());
  player_.prepare(layout, palette.blocks, buckets);

  distinct_times_.resize(std::max(distinct_times_.size(), distinct.size()));
  for (size_t i = 0; i < distinct.size(); ++i) {
    const auto [upkeep, is_new] = palette.sharding->upkeeps.try_emplace(distinct[i].upkeep);
    if (is_new) upkeep->second = player_.play(*distinct[i].upkeep);
    player_.play(distinct[i], upkeep->second, distinct_times_[i]);
  }
  times_.clear();
  for (const int32_t i : stages.score->by_stage) times_.push_back(&distinct_times_[i]);
  return times_;
}

double total_peak(const StageSummaries& stages, int64_t stage) {
  const StageScore& score = stages.score->of(stage);
  const BlockSummaries blocks = stages.palette->blocks;
  const auto [upkeep, is_new] = stages.palette->sharding->footprints.try_emplace(score.upkeep);
  if (is_new) upkeep->second = upkeep_footprint<double>(*score.upkeep, blocks);
  return peak_of(score, upkeep->second, blocks, stages.step, stage);
}

Bytes peak_by_use(const StageSummaries& stages, int64_t stage) {
  const StageScore& score = stages.score->of(stage);
  const BlockSummaries blocks = stages.palette->blocks;
  return peak_of(score, upkeep_footprint<Bytes>(*score.upkeep, blocks), blocks, stages.step, stage);
}

}  // namespace meshwright
