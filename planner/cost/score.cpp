#include "planner/cost/score.h"

#include <mutex>
#include <utility>

namespace meshwright {
namespace {

auto score_key(int32_t form, const Layout& layout) {
  return std::make_tuple(form, splits_backward(layout), layout.pp(),
                         std::cref(layout.stage_layers));
}

}  // namespace

int32_t Scores::form(const Palette& palette) {
  std::vector<uint32_t> form = form_of(palette);
  const std::scoped_lock lock(mutex_);
  return forms_.try_emplace(std::move(form), forms_.size()).first->second;
}

const PipelineScore* Scores::find(int32_t form, const Layout& layout) {
  const std::shared_lock lock(mutex_);
  const auto known = pipelines_.find(score_key(form, layout));
  return known == pipelines_.end() ? nullptr : &known->second;
}

const PipelineScore* Scores::add(int32_t form, const Layout& layout, const Outlines& outlines,
                                 const Palette& palette) {
  const std::scoped_lock lock(mutex_);
  return &pipelines_.emplace(score_key(form, layout), write(outlines, palette)).first->second;
}

PipelineScore Scores::write(const Outlines& outlines, const Palette& palette) {
  PipelineScore pipeline;
  std::map<const Outline*, int32_t> places;
  for (const auto& outline : outlines) {
    const auto [place, is_new] = places.try_emplace(outline.get(), pipeline.distinct.size());
    if (is_new) pipeline.distinct.push_back(write(*outline, palette));
    pipeline.by_stage.push_back(place->second);
  }
  pipeline.run_ends = run_ends(pipeline.by_stage);
  return pipeline;
}

StageScore Scores::write(const Outline& outline, const Palette& palette) {
  const std::vector<Chunk>& chunks = outline.stage.chunks;
  const auto is_holder = [&](int32_t unit) {
    return palette.blocks[outline.slots[unit]]->holding.has_value();
  };
  StageScore stage;
  UpkeepScore upkeep;
  std::vector<int32_t> buckets_before;
  for (int32_t unit = 0; unit < std::ssize(outline.slots); ++unit) {
    buckets_before.push_back(static_cast<int32_t>(upkeep.holders.size()));
    if (outline.stage.units[unit].chunk == std::ssize(stage.chunks)) {
      stage.chunks.push_back({.first_bucket = buckets_before.back()});
    }
    if (is_holder(unit)) upkeep.holders.push_back(static_cast<int16_t>(outline.slots[unit]));
  }
  const auto notes_of = [&](size_t chunk, Phase phase) {
    std::vector<Note> notes;
    notes.reserve(chunks[chunk][phase].size());
    for (const auto [unit, entry] : chunks[chunk][phase]) {
      notes.push_back(
          {is_holder(unit) ? buckets_before[unit] - stage.chunks[chunk].first_bucket : 0,
           static_cast<int16_t>(outline.slots[unit]), entry});
    }
    return notes;
  };

  upkeep.begin = notes_of(0, Phase::begin);
  upkeep.finish = notes_of(0, Phase::finish);
  stage.upkeep = &*upkeeps_.insert(std::move(upkeep)).first;
  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    if (const size_t twin = outline.twins[chunk]; twin < chunk) {
      stage.chunks[chunk].passes = stage.chunks[twin].passes;
      continue;
    }
    stage.chunks[chunk].passes = static_cast<int32_t>(stage.passes.size());
    auto& passes = stage.passes.emplace_back();
    for (const Phase phase : every<Phase>()) {
      if (phase == Phase::begin || phase == Phase::finish) continue;
      passes[phase] = *passes_.insert(notes_of(chunk, phase)).first;
    }
  }
  return stage;
}

}  // namespace meshwright
