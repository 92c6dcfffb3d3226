#include "planner/cost/cached/invocation_lists.h"

#include <mutex>
#include <utility>

#include "planner/lower/insert_zero.h"

namespace meshwright {
namespace {

auto list_key(int32_t form, const Layout& layout) {
  return std::tuple(form, splits_backward(layout), is_one_pass(layout), layout.pp(),
                    keys_affecting<Affects::stages>(layout));
}

}  // namespace

int32_t InvocationLists::form(const BlockTable& block_table) {
  std::vector<uint32_t> form = form_of(block_table);
  const std::scoped_lock lock(mutex_);
  return forms_.try_emplace(std::move(form), forms_.size()).first->second;
}

const PipelineInvocations* InvocationLists::find(int32_t form, const Layout& layout) {
  const std::shared_lock lock(mutex_);
  const auto known = pipelines_.find(list_key(form, layout));
  return known == pipelines_.end() ? nullptr : &known->second;
}

const PipelineInvocations* InvocationLists::add(int32_t form, const Layout& layout,
                                                const StageTemplates& stage_templates,
                                                const BlockTable& block_table) {
  const std::scoped_lock lock(mutex_);
  return &pipelines_.emplace(list_key(form, layout), write(stage_templates, block_table))
              .first->second;
}

PipelineInvocations InvocationLists::write(const StageTemplates& stage_templates,
                                           const BlockTable& block_table) {
  PipelineInvocations pipeline;
  std::map<const StageTemplate*, int32_t> places;
  for (const auto& stage_template : stage_templates) {
    const auto [place, is_new] = places.try_emplace(stage_template.get(), pipeline.distinct.size());
    if (is_new) pipeline.distinct.push_back(write(*stage_template, block_table));
    pipeline.by_stage.push_back(place->second);
  }
  pipeline.run_ends = run_ends(pipeline.by_stage);
  return pipeline;
}

StageInvocations InvocationLists::write(const StageTemplate& stage_template,
                                        const BlockTable& block_table) {
  const std::vector<Chunk>& chunks = stage_template.stage.chunks;
  const auto is_state_block = [&](int32_t unit) {
    return block_table.blocks[stage_template.slots[unit]]->sharded_state.has_value();
  };
  StageInvocations stage;
  ParameterWorkInvocations parameter_work;
  std::vector<int32_t> buckets_before;
  for (int32_t unit = 0; unit < std::ssize(stage_template.slots); ++unit) {
    buckets_before.push_back(static_cast<int32_t>(parameter_work.state_blocks.size()));
    if (stage_template.stage.units[unit].chunk == std::ssize(stage.chunks)) {
      stage.chunks.push_back({.first_bucket = buckets_before.back()});
    }
    if (is_state_block(unit))
      parameter_work.state_blocks.push_back(static_cast<int16_t>(stage_template.slots[unit]));
  }
  const auto invocations_of = [&](size_t chunk, Phase phase) {
    std::vector<SlotInvocation> list;
    list.reserve(chunks[chunk][phase].size());
    for (const auto [unit, entry] : chunks[chunk][phase]) {
      list.push_back(
          {is_state_block(unit) ? buckets_before[unit] - stage.chunks[chunk].first_bucket : 0,
           static_cast<int16_t>(stage_template.slots[unit]), entry});
    }
    return list;
  };

  parameter_work.begin = invocations_of(0, Phase::begin);
  parameter_work.finish = invocations_of(0, Phase::finish);
  stage.parameter_work = &*parameter_works_.insert(std::move(parameter_work)).first;
  for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    if (const size_t twin = stage_template.same_code[chunk]; twin < chunk) {
      stage.chunks[chunk].passes = stage.chunks[twin].passes;
      continue;
    }
    stage.chunks[chunk].passes = static_cast<int32_t>(stage.passes.size());
    auto& passes = stage.passes.emplace_back();
    for (const Phase phase : every<Phase>()) {
      if (phase == Phase::begin || phase == Phase::finish) continue;
      passes[phase] = *passes_.insert(invocations_of(chunk, phase)).first;
    }
  }
  return stage;
}

}  // namespace meshwright
