#include "planner/program/palette.h"

#include <algorithm>

#include "planner/program/lower.h"
#include "planner/program/schedule.h"
#include "planner/program/step_block.h"
#include "planner/spec/framework.h"

namespace meshwright {
namespace {

/// One end of a cut between stages. Its backward body comes from the gradient rules.
Block boundary_block(const Block& embedding, OpKind kind, int64_t hop, int64_t copies) {
  const bool sends = kind == OpKind::send;
  Block block{.name = sends ? "the stage's output" : "the stage's input"};
  Body& body = block.bodies[Entry::forward];
  Op whole{sends ? OpKind::take : OpKind::give};
  for (const ValueId carried : embedding.bodies[Entry::forward].back().inputs) {
    const ValueId id = block.add(embedding.values[carried]);
    Op& part = body.emplace_back(
        Op{kind, {}, {}, Transfer{hop, Channel::forward, copies}, {}, Stream::pipeline});
    (sends ? part.inputs : part.outputs).push_back(id);
    (sends ? whole.outputs : whole.inputs).push_back(id);
  }
  body.insert(sends ? body.begin() : body.end(), std::move(whole));
  return block;
}

}  // namespace

PaletteMaker::SplitBlocks& PaletteMaker::blocks_of(const Layout& layout) {
  if (Split split = split_of(layout); !current_ || current_->split != split) {
    current_ = {split, model_blocks(job_, split)};
  }
  return current_.value();
}

SharedBlock PaletteMaker::compiled(Block block, const Recomputation& redone, bool splits) const {
  return std::make_shared<const Block>(
      compile(std::move(block), job_.workload.trains(), redone, splits, job_.runtime));
}

const std::map<LayerKind, SharedBlock>& PaletteMaker::layers(SplitBlocks& blocks,
                                                             const Recomputation& redone,
                                                             bool splits) {
  auto& layers = blocks.layers[{redone, splits}];
  if (!layers.empty()) return layers;
  for (const auto& [kind, layer] : blocks.forward.layers) {
    layers[kind] = compiled(layer, redone, splits);
  }
  return layers;
}

void PaletteMaker::add_layers(const Layout& layout, bool splits, std::vector<SharedBlock>& all) {
  const auto add = [&](const Recomputation& redone) {
    for (const auto& [kind, layer] : layers(blocks_of(layout), redone, splits))
      all.push_back(layer);
  };
  add(recomputation_of(layout));
  if (!layout.recompute_layers.is_all()) add({});
}

std::vector<SharedBlock> PaletteMaker::layers(const Layout& layout) {
  std::vector<SharedBlock> all;
  add_layers(layout, false, all);
  return all;
}

const std::pair<SharedBlock, SharedBlock>& PaletteMaker::ends(SplitBlocks& blocks, bool splits) {
  auto& ends = blocks.ends[splits];
  if (!ends.first) {
    ends = {compiled(blocks.forward.embedding, {}, splits),
            compiled(blocks.forward.head, {}, splits)};
  }
  return ends;
}

SharedBlock PaletteMaker::boundary(SplitBlocks& blocks, OpKind kind, int64_t hop) {
  SharedBlock& block = blocks.boundaries[{kind, hop}];
  if (!block) {
    const int64_t copies = blocks.split.tp_sequence_parallel ? 1 : blocks.split.tp;
    block = std::make_shared<const Block>(compile(
        boundary_block(blocks.forward.embedding, kind, hop, copies), job_.workload.trains()));
  }
  return block;
}

SharedBlock PaletteMaker::holder(SplitBlocks& blocks, const Bucket& bucket,
                                 const Sharding& sharding) {
  // A bucket does not depend on the batch or the sequence, so all their blocks share its holder.
  const auto [known, is_new] = blocks.bucket_ids.try_emplace(&bucket);
  if (is_new) known->second = bucket_ids_.try_emplace(bucket, bucket_ids_.size()).first->second;
  SharedBlock& block = holders_[{known->second, sharding}];
  if (!block) block = std::make_shared<const Block>(bucket_block(bucket, sharding));
  return block;
}

SharedBlock PaletteMaker::step(const Mesh& mesh, bool computes_loss) {
  const Layout& layout = job_.layout;
  std::array<int64_t, kCount<Axis> + 4> sizes{layout.ep, layout.etp, layout.fsdp(),
                                              layout.zero > 0 ? layout.expert_fsdp() : 0};
  std::ranges::copy(layout.degrees.values, sizes.end() - kCount<Axis>);
  SharedBlock& block = steps_[{sizes, layout.sp_mode, computes_loss}];
  if (!block) block = std::make_shared<const Block>(step_block(job_, mesh, computes_loss));
  return block;
}

std::vector<SharedBlock> PaletteMaker::passes(const Layout& layout) {
  SplitBlocks& blocks = blocks_of(layout);
  const bool splits = splits_backward(layout);
  const auto& [embedding, head] = ends(blocks, splits);
  std::vector<SharedBlock> all;
  all.reserve(2 * blocks.forward.layers.size() + 6);
  all.insert(all.end(), {embedding, head});
  add_layers(layout, splits, all);
  if (const int64_t last = layout.pp() - 1; last > 0) {
    for (const int64_t hop : {int64_t{1}, -last}) {
      all.push_back(boundary(blocks, OpKind::receive, -hop));
      all.push_back(boundary(blocks, OpKind::send, hop));
    }
  }
  return all;
}

Palette PaletteMaker::palette(const Layout& layout) {
  job_.layout = layout;
  SplitBlocks& blocks = blocks_of(layout);
  const Mesh mesh = mesh_of(job_.model, layout);
  const int64_t last = layout.pp() - 1;

  Palette palette{passes(layout)};
  palette.passes = static_cast<int32_t>(palette.blocks.size());
  palette.overlaps =
      job_.runtime.overlap_dp &&
      (!conventions_of(layout.framework).overlaps_only_zero || (layout.zero > 0 && last == 0));
  const auto add = [&](SharedBlock block) {
    palette.blocks.push_back(std::move(block));
    return static_cast<int32_t>(palette.blocks.size() - 1);
  };
  // In the order of `passes`. `hop` leads to the stage that has the other copy of a tied bucket.
  int32_t slot = 0;
  const auto next = [&](bool is_layer = false, int64_t hop = 0) {
    Palette::Piece own{slot++};
    const SharedBlock block = palette.blocks[own.block];
    for (const Bucket& bucket : block->buckets) {
      const int64_t tied_hop = bucket.replication.tied ? hop : 0;
      own.holders.push_back(
          add(holder(blocks, bucket, sharding_of(job_, mesh, bucket, is_layer, tied_hop))));
    }
    return own;
  };

  palette.embedding = next(false, last);
  palette.head = next(false, -last);
  for (const auto& [kind, layer] : blocks.forward.layers) palette.layers[kind] = next(true);
  palette.recompute_layers = layout.recompute_layers;
  if (!layout.recompute_layers.is_all()) {
    for (const auto& [kind, layer] : palette.layers) {
      palette.plain_layers[kind] = {slot++, layer.holders};
    }
  }
  palette.last_step = {add(step(mesh, true))};
  if (last == 0) return palette;
  palette.step = {add(step(mesh, false))};
  palette.from_previous = next();
  palette.to_next = next();
  palette.from_last = next();
  palette.to_first = next();
  return palette;
}

}  // namespace meshwright
