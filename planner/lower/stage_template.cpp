#include "planner/lower/stage_template.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "planner/lower/insert_zero.h"
#include "planner/lower/schedule.h"

namespace meshwright {
namespace {

/// A block, and its layer's number within its chunk or its encoder.
using ChunkBlock = std::pair<const BlockTable::BlockSlots*, int64_t>;

/// The blocks of each chunk of a stage, from its input to its output.
using StageBlocks = std::vector<std::vector<ChunkBlock>>;

Chunk shifted(Chunk chunk, int32_t offset) {
  for (Routine& routine : chunk.values) {
    for (Invocation& invocation : routine) invocation.unit += offset;
  }
  return chunk;
}

class StageTemplateWriter {
 public:
  explicit StageTemplateWriter(const BlockTable& block_table) : block_table_(block_table) {}

  StageTemplate write(const BlockTable::BlockSlots& step, const StageBlocks& stage_blocks,
                      const ZeroOptions& options) {
    RoleCode& stage = stage_template_.stage;
    add(step.block, {});
    std::vector<int32_t> first_units;
    for (int32_t chunk = 0; chunk < std::ssize(stage_blocks); ++chunk) {
      first_units.push_back(static_cast<int32_t>(stage.units.size()));
      std::vector<int32_t> sequence;
      for (const auto& [block, layer] : stage_blocks[chunk]) {
        sequence.push_back(add_block(*block, chunk, layer));
      }
      const auto twin = static_cast<int32_t>(std::ranges::find(stage_blocks, stage_blocks[chunk]) -
                                             stage_blocks.begin());
      const int32_t offset = first_units[chunk] - first_units[twin];
      stage_template_.same_code.push_back(twin);
      stage.chunks.push_back(twin < chunk ? shifted(stage.chunks[twin], offset)
                                          : insert_zero_into_chunk(stage.units, sequence, options));
    }
    insert_zero_into_step(stage.units, options, stage.chunks.front());
    for (Unit& unit : stage.units) unit.block = nullptr;
    return std::move(stage_template_);
  }

 private:
  int32_t add(int32_t slot, Unit unit) {
    unit.block = block_table_.blocks[slot];
    stage_template_.stage.units.push_back(std::move(unit));
    stage_template_.slots.push_back(slot);
    return static_cast<int32_t>(stage_template_.slots.size() - 1);
  }

  /// A stage that has both ends of the model holds their tied bucket once.
  int32_t add_block(const BlockTable::BlockSlots& block_slots, int32_t chunk, int64_t layer) {
    const Unit bare{nullptr, layer, {kStepUnit}, chunk};
    Unit unit = bare;
    const std::vector<Bucket>& buckets = block_table_.blocks[block_slots.block]->buckets;
    for (size_t i = 0; i < buckets.size(); ++i) {
      const bool tied = buckets[i].replication.tied;
      unit.links.push_back(tied && tied_unit_ ? *tied_unit_
                                              : add(block_slots.state_blocks[i], bare));
      if (tied) tied_unit_ = unit.links.back();
    }
    return add(block_slots.block, std::move(unit));
  }

  const BlockTable& block_table_;
  StageTemplate stage_template_;
  std::optional<int32_t> tied_unit_;
};

std::vector<StageBlocks> stage_blocks_of(const BlockTable& block_table, const Layout& layout) {
  std::vector<StageBlocks> stages(layout.pp());
  const int64_t last = std::ssize(layout.stage_layers) - 1;
  auto run = block_table.runs.begin();
  int64_t run_end = run->count;
  int64_t layer = 0;
  const auto stage_of = [&](int64_t place) {
    return stage_at(layout.schedule, layout.pp(), place);
  };
  const auto cut_after = [&](int64_t place) -> const BlockTable::Cut& {
    return *std::ranges::find(block_table.cuts, stage_of(place + 1) - stage_of(place),
                              &BlockTable::Cut::hop);
  };
  for (int64_t place = 0; place <= last; ++place) {
    auto& chunk = stages[stage_of(place)].emplace_back();
    if (place == 0) {
      for (const auto& each : block_table.encoders) chunk.emplace_back(&each.slots, each.layer);
    }
    chunk.emplace_back(place == 0 ? &block_table.embedding : &cut_after(place - 1).receive, 0);
    const int64_t count = layout.stage_layers[place];
    const int64_t first_plain = layer + layers_covered(layout, block_table.leading_layers, count);
    for (const int64_t first = layer; layer < first + count; ++layer) {
      const auto& kinds = layer < first_plain ? block_table.layers : block_table.plain_layers;
      if (layer == run_end) run_end += (++run)->count;
      chunk.emplace_back(&kinds.at(run->kind), layer - first);
    }
    chunk.emplace_back(place == last ? &block_table.head : &cut_after(place).send, 0);
  }
  return stages;
}

}  // namespace

std::vector<uint32_t> form_of(const BlockTable& block_table) {
  std::vector<uint32_t> form;
  form.reserve(block_table.blocks.size() + 3);
  form.push_back(block_table.overlaps ? 1 : 0);
  form.push_back(block_table.leading_layers.numerator);
  form.push_back(block_table.leading_layers.denominator);
  for (const SharedBlock& block : block_table.blocks) {
    auto bits = static_cast<uint32_t>(1 + block->buckets.size());
    const auto add_bit = [&](bool bit) { bits = bits << 1 | (bit ? 1 : 0); };
    for (const Body& body : block->bodies.values) add_bit(body.empty());
    if (const auto& sharded_state = block->sharded_state) {
      add_bit(sharded_state->weights_for_each_use);
      add_bit(sharded_state->gradient_for_each_pass);
      add_bit(sharded_state->bucket.replication.tied);
      add_bit(block->values[sharded_state->master].on_host);
    }
    form.push_back(bits);
  }
  return form;
}

StageTemplates stage_templates_of(const BlockTable& block_table, const Recipe& recipe,
                                  const Layout& layout) {
  const ZeroOptions options{
      recipe.workload.trains(),
      splits_backward(layout),
      block_table.overlaps,
      layout.pp() > 1,
      makes_gradients_late(recipe.runtime, layout),
      recipe.runtime.optimizer_in_backward,
      makes_gradients_late(recipe.runtime, layout) && recipe.runtime.autocasts(),
      recipe.workload.trains() && recipe.runtime.keeps_ends() && layout.pp() == 1 &&
          layout.offload == Offload::none,
      recipe.runtime.syncs_once()};
  const int64_t with_loss =
      stage_at(layout.schedule, layout.pp(), layout.pp() * layout.virtual_stages - 1);
  std::map<StageBlocks, std::shared_ptr<const StageTemplate>> distinct;
  StageTemplates stage_templates;
  for (const StageBlocks& stage_blocks : stage_blocks_of(block_table, layout)) {
    auto& stage_template = distinct[stage_blocks];
    if (!stage_template) {
      const bool is_last = std::ssize(stage_templates) == with_loss;
      stage_template = std::make_shared<const StageTemplate>(
          StageTemplateWriter(block_table)
              .write(is_last ? block_table.last_step : block_table.step, stage_blocks, options));
    }
    stage_templates.push_back(stage_template);
  }
  return stage_templates;
}

RoleCode filled_in(const StageTemplate& stage_template, const BlockTable& block_table) {
  RoleCode stage = stage_template.stage;
  for (size_t i = 0; i < stage.units.size(); ++i) {
    stage.units[i].block = block_table.blocks[stage_template.slots[i]];
  }
  return stage;
}

}  // namespace meshwright
