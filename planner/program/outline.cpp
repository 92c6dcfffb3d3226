#include "planner/program/outline.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "planner/program/schedule.h"
#include "planner/program/weave.h"

namespace meshwright {
namespace {

/// The pieces of each chunk of a stage, from its input to its output.
using Pieces = std::vector<std::vector<const Palette::Piece*>>;

Chunk shifted(Chunk chunk, int32_t offset) {
  for (Routine& routine : chunk.values) {
    for (Invocation& invocation : routine) invocation.unit += offset;
  }
  return chunk;
}

class OutlineWriter {
 public:
  explicit OutlineWriter(const Palette& palette) : palette_(palette) {}

  Outline write(const Palette::Piece& step, const Pieces& pieces, const Weaving& weaving) {
    Stage& stage = outline_.stage;
    add(step.block, {});
    std::vector<int32_t> first_units;
    for (int32_t chunk = 0; chunk < std::ssize(pieces); ++chunk) {
      first_units.push_back(static_cast<int32_t>(stage.units.size()));
      std::vector<int32_t> sequence;
      for (int64_t i = 0; i < std::ssize(pieces[chunk]); ++i) {
        const bool is_layer = i > 0 && i + 1 < std::ssize(pieces[chunk]);
        sequence.push_back(add_piece(*pieces[chunk][i], chunk, is_layer ? i - 1 : 0));
      }
      const auto twin =
          static_cast<int32_t>(std::ranges::find(pieces, pieces[chunk]) - pieces.begin());
      const int32_t offset = first_units[chunk] - first_units[twin];
      outline_.twins.push_back(twin);
      stage.chunks.push_back(twin < chunk ? shifted(stage.chunks[twin], offset)
                                          : weave_chunk(stage.units, sequence, weaving));
    }
    weave_step(stage.units, weaving, stage.chunks.front());
    for (Unit& unit : stage.units) unit.block = nullptr;
    return std::move(outline_);
  }

 private:
  int32_t add(int32_t slot, Unit unit) {
    unit.block = palette_.blocks[slot];
    outline_.stage.units.push_back(std::move(unit));
    outline_.slots.push_back(slot);
    return static_cast<int32_t>(outline_.slots.size() - 1);
  }

  /// A stage that has both ends of the model holds their tied bucket once.
  int32_t add_piece(const Palette::Piece& piece, int32_t chunk, int64_t layer) {
    const Unit bare{nullptr, layer, {kStepUnit}, chunk};
    Unit unit = bare;
    const std::vector<Bucket>& buckets = palette_.blocks[piece.block]->buckets;
    for (size_t i = 0; i < buckets.size(); ++i) {
      const bool tied = buckets[i].replication.tied;
      unit.links.push_back(tied && tied_unit_ ? *tied_unit_ : add(piece.holders[i], bare));
      if (tied) tied_unit_ = unit.links.back();
    }
    return add(piece.block, std::move(unit));
  }

  const Palette& palette_;
  Outline outline_;
  std::optional<int32_t> tied_unit_;
};

std::vector<Pieces> pieces_of(const Palette& palette, const Model& model, const Layout& layout) {
  std::vector<Pieces> stages(layout.pp());
  const int64_t last = std::ssize(layout.stage_layers) - 1;
  int64_t layer = 0;
  for (int64_t place = 0; place <= last; ++place) {
    const int64_t stage = place % layout.pp();
    auto& chunk = stages[stage].emplace_back();
    chunk.push_back(place == 0   ? &palette.embedding
                    : stage == 0 ? &palette.from_last
                                 : &palette.from_previous);
    const int64_t count = layout.stage_layers[place];
    const int64_t first_plain = layer + layers_covered(layout, palette.recompute_layers, count);
    for (const int64_t end = layer + count; layer < end; ++layer) {
      const auto& kinds = layer < first_plain ? palette.layers : palette.plain_layers;
      chunk.push_back(&kinds.at(kind_of_layer(model, layer)));
    }
    chunk.push_back(place == last              ? &palette.head
                    : stage == layout.pp() - 1 ? &palette.to_first
                                               : &palette.to_next);
  }
  return stages;
}

}  // namespace

std::vector<uint32_t> form_of(const Palette& palette) {
  std::vector<uint32_t> form;
  form.reserve(palette.blocks.size() + 3);
  form.push_back(palette.overlaps ? 1 : 0);
  form.push_back(palette.recompute_layers.numerator);
  form.push_back(palette.recompute_layers.denominator);
  for (const SharedBlock& block : palette.blocks) {
    uint32_t bits = 1;
    const auto note = [&](bool bit) { bits = bits << 1 | (bit ? 1 : 0); };
    for (const Body& body : block->bodies.values) note(body.empty());
    if (const auto& holding = block->holding) {
      note(holding->weights_for_each_use);
      note(holding->gradient_for_each_pass);
      note(holding->bucket.replication.tied);
      note(block->values[holding->master].on_host);
    }
    form.push_back(bits);
  }
  return form;
}

Outlines outlines_of(const Palette& palette, const Recipe& recipe, const Layout& layout) {
  const Weaving weaving{recipe.workload.trains(), splits_backward(layout), palette.overlaps,
                        layout.pp() > 1};
  std::map<Pieces, std::shared_ptr<const Outline>> distinct;
  Outlines outlines;
  for (const Pieces& pieces : pieces_of(palette, recipe.model, layout)) {
    auto& outline = distinct[pieces];
    if (!outline) {
      const bool is_last = std::ssize(outlines) == layout.pp() - 1;
      outline = std::make_shared<const Outline>(OutlineWriter(palette).write(
          is_last ? palette.last_step : palette.step, pieces, weaving));
    }
    outlines.push_back(outline);
  }
  return outlines;
}

Stage filled_in(const Outline& outline, const Palette& palette) {
  Stage stage = outline.stage;
  for (size_t i = 0; i < stage.units.size(); ++i) {
    stage.units[i].block = palette.blocks[outline.slots[i]];
  }
  return stage;
}

}  // namespace meshwright
