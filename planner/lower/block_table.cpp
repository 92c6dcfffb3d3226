#include "planner/lower/block_table.h"

#include <algorithm>
#include <ranges>

#include "planner/job/framework.h"
#include "planner/lower/kept_copies.h"
#include "planner/lower/lower.h"
#include "planner/lower/schedule.h"
#include "planner/lower/step_block.h"

namespace meshwright {
namespace {

/// One end of a cut between stages. Its backward body comes from the gradient rules.
Block boundary_block(const Block& head, OpKind kind, int64_t hop) {
  const bool sends = kind == OpKind::send;
  Block block{.name = sends ? "the stage's output" : "the stage's input"};
  Body& body = block.bodies[Entry::forward];
  Op whole{sends ? OpKind::take : OpKind::give};
  for (const ValueId carried : head.bodies[Entry::forward].front().outputs) {
    const ValueId id = block.add(head.values[carried]);
    Op& part = body.emplace_back(Op{
        kind, {}, {}, Transfer{hop, Channel::forward, Group::pp, hop == 0}, {}, Stream::pipeline});
    (sends ? part.inputs : part.outputs).push_back(id);
    (sends ? whole.outputs : whole.inputs).push_back(id);
  }
  body.insert(sends ? body.begin() : body.end(), std::move(whole));
  return block;
}

/// An encoder recomputes the same share of its layers as a chunk does. The blocks that do not
/// recompute follow those of `slots`, in the same order.
std::vector<BlockTable::Placed> in_order(const EncoderBlocks& encoders,
                                         const std::vector<BlockTable::BlockSlots>& slots,
                                         LayerShare share) {
  std::vector<BlockTable::Placed> all;
  all.reserve(encoders.order.size());
  for (const auto [block, layer] : encoders.order) {
    const Part* part = encoders.distinct[block].part;
    all.push_back({slots[block], layer, part});
    if (layer < layers_covered(share, part->layers)) continue;
    all.back().slots.block += static_cast<int32_t>(slots.size());
  }
  return all;
}

/// Between chunks a pipeline wraps round, from the last stage to the first, or turns back.
std::vector<int64_t> hops_of(const Layout& layout) {
  if (layout.pp() == 1) return {};
  if (is_v_shaped(layout.schedule)) return {1, 0, -1};
  return {1, 1 - layout.pp()};
}

}  // namespace

BlockTableMaker::ParallelBlocks& BlockTableMaker::blocks_of(const Layout& layout) {
  if (ParallelConfig parallel = parallel_config_of(layout);
      !current_ || current_->parallel != parallel) {
    auto [encoders, backbone] = model_blocks(job_, parallel);
    if (job_.workload.guidance && !job_.workload.trains() && parallel.cfg == 1) {
      keep_one_branch(backbone, layout.framework, job_.model.backbone().family);
    }
    current_ = {parallel, std::move(backbone), std::move(encoders)};
  }
  return current_.value();
}

SharedBlock BlockTableMaker::compiled(Block block, const SavedValues& saved, bool splits) const {
  return std::make_shared<const Block>(compile(std::move(block), job_.workload.trains(), saved,
                                               splits, job_.runtime, dropout_of(job_.workload)));
}

const SharedBlock& BlockTableMaker::layer(ParallelBlocks& blocks, LayerKind kind,
                                          const SavedValues& saved, bool splits) {
  SharedBlock& block = blocks.layers[{saved, splits}][kind];
  if (!block) block = compiled(blocks.forward.layers.at(kind), saved, splits);
  return block;
}

void BlockTableMaker::add_layers(const Layout& layout, bool splits, bool under_autocast,
                                 std::vector<SharedBlock>& all) {
  const auto add = [&](SavedValues saved) {
    saved.under_autocast = under_autocast;
    ParallelBlocks& blocks = blocks_of(layout);
    for (const auto& each : blocks.forward.layers) {
      all.push_back(layer(blocks, each.first, saved, splits));
    }
  };
  add(saved_values_of(layout, true));
  if (!leading_share(layout).is_all()) add(saved_values_of(layout, false));
}

// Dropout and narrow matrix products are settings of the language model.
void BlockTableMaker::add_encoders(const Layout& layout, bool splits,
                                   std::vector<SharedBlock>& all) {
  ParallelBlocks& blocks = blocks_of(layout);
  if (blocks.forward_encoders.distinct.empty()) return;
  Runtime runtime = job_.runtime;
  runtime.matmul_dtype.reset();
  const auto add = [&](const SavedValues& saved) {
    std::vector<SharedBlock>& made = blocks.encoders[{saved, splits}];
    for (const auto& each : blocks.forward_encoders.distinct | std::views::drop(made.size())) {
      made.push_back(std::make_shared<const Block>(compile(each.forward, job_.workload.trains(),
                                                           each.is_layer ? saved : SavedValues{},
                                                           splits, runtime)));
    }
    all.insert(all.end(), made.begin(), made.end());
  };
  add(saved_values_of(layout, true));
  if (!leading_share(layout).is_all()) add(saved_values_of(layout, false));
}

// They bound all ZeRO stages, since autocast only adds to them.
std::vector<SharedBlock> BlockTableMaker::layers(const Layout& layout, std::optional<size_t> kind) {
  ParallelBlocks& blocks = blocks_of(layout);
  std::vector<SharedBlock> all;
  for (size_t place = 0; const auto& each : blocks.forward.layers) {
    if (place++ != kind && kind) continue;
    all.push_back(layer(blocks, each.first, saved_values_of(layout, true), false));
    if (!leading_share(layout).is_all()) {
      all.push_back(layer(blocks, each.first, saved_values_of(layout, false), false));
    }
  }
  return all;
}

const std::pair<SharedBlock, SharedBlock>& BlockTableMaker::ends(ParallelBlocks& blocks,
                                                                 bool splits) {
  auto& ends = blocks.ends[splits];
  if (!ends.first) {
    ends = {compiled(blocks.forward.embedding, {}, splits),
            compiled(blocks.forward.head, {}, splits)};
  }
  return ends;
}

SharedBlock BlockTableMaker::boundary(ParallelBlocks& blocks, OpKind kind, int64_t hop) {
  SharedBlock& block = blocks.boundaries[{kind, hop}];
  if (!block) {
    Block made = boundary_block(blocks.forward.head, kind, hop);
    const ParallelConfig& parallel = blocks.parallel;
    if (job_.runtime.scatter_pp && parallel.tp > 1 && !parallel.tp_sequence_parallel) {
      scatter_transfers(made, parallel.tp);
    }
    block = compiled(std::move(made), {}, /*splits=*/false);
  }
  return block;
}

SharedBlock BlockTableMaker::state_block(ParallelBlocks& blocks, const Bucket& bucket,
                                         const Sharding& sharding) {
  // A bucket does not depend on the batch or the sequence, so all their blocks share its state
  // block.
  const auto [known, is_new] = blocks.bucket_ids.try_emplace(&bucket);
  if (is_new) known->second = bucket_ids_.try_emplace(bucket, bucket_ids_.size()).first->second;
  SharedBlock& block = state_blocks_[{known->second, sharding}];
  if (!block) {
    Block made = bucket_block(bucket, sharding);
    choose_storage(made, job_.runtime);
    choose_state_formats(made, job_.runtime, sharding.has_layer_matrices);
    block = std::make_shared<const Block>(std::move(made));
  }
  return block;
}

SharedBlock BlockTableMaker::step(const Mesh& mesh, bool computes_loss) {
  auto& [key, block] = last_steps_[computes_loss ? 1 : 0];
  if (block && key == sharding_key(job_.layout)) return block;
  key = sharding_key(job_.layout);
  block = std::make_shared<const Block>(step_block(job_, mesh, computes_loss));
  return block;
}

std::vector<SharedBlock> BlockTableMaker::passes(const Layout& layout) {
  ParallelBlocks& blocks = blocks_of(layout);
  const bool splits = splits_backward(layout);
  const auto& [embedding, head] = ends(blocks, splits);
  std::vector<SharedBlock> all;
  all.reserve(2 * blocks.forward.layers.size() + 6);
  all.insert(all.end(), {embedding, head});
  add_layers(layout, splits, is_under_autocast(job_, layout), all);
  add_encoders(layout, splits, all);
  for (const int64_t hop : hops_of(layout)) {
    all.push_back(boundary(blocks, OpKind::receive, -hop));
    all.push_back(boundary(blocks, OpKind::send, hop));
  }
  return all;
}

BlockTable BlockTableMaker::block_table(const Layout& layout) {
  job_.layout = layout;
  ParallelBlocks& blocks = blocks_of(layout);
  const Mesh mesh = mesh_of(job_.model, layout);
  const int64_t last = layout.pp() - 1;

  BlockTable block_table{passes(layout)};
  block_table.passes = static_cast<int32_t>(block_table.blocks.size());
  block_table.overlaps =
      job_.runtime.overlap_dp &&
      (!conventions_of(layout.framework).overlaps_only_zero || (layout.zero > 0 && last == 0));
  const auto add = [&](SharedBlock block) {
    block_table.blocks.push_back(std::move(block));
    return static_cast<int32_t>(block_table.blocks.size() - 1);
  };
  // In the order of `passes`. `hop` leads to the stage that has the other copy of a tied bucket.
  int32_t slot = 0;
  const auto next = [&](bool is_layer = false, int64_t hop = 0) {
    BlockTable::BlockSlots own{slot++};
    const SharedBlock block = block_table.blocks[own.block];
    for (const Bucket& bucket : block->buckets) {
      const int64_t tied_hop = bucket.replication.tied ? hop : 0;
      Sharding sharding = sharding_of(job_, mesh, bucket, is_layer, tied_hop);
      sharding.is_looked_up =
          sharding.under_autocast && !sharding.on_host && !bucket.replication.tied &&
          std::ranges::none_of(block->bodies[Entry::forward], is_gemm, &Op::kind);
      own.state_blocks.push_back(add(state_block(blocks, bucket, sharding)));
    }
    return own;
  };

  block_table.embedding = next(false, last);
  block_table.head = next(false, -last);
  for (const auto& [kind, layer] : blocks.forward.layers) block_table.layers[kind] = next(true);
  const LayerShare leading = block_table.leading_layers = leading_share(layout);
  if (!leading.is_all()) {
    for (const auto& [kind, layer] : block_table.layers) {
      block_table.plain_layers[kind] = {slot++, layer.state_blocks};
    }
  }
  block_table.runs = blocks.forward.runs;
  std::vector<BlockTable::BlockSlots> of_encoders;
  of_encoders.reserve(blocks.forward_encoders.distinct.size());
  for (const auto& each : blocks.forward_encoders.distinct) {
    of_encoders.push_back(next(each.is_layer));
  }
  block_table.encoders = in_order(blocks.forward_encoders, of_encoders, leading);
  if (!leading.is_all()) slot += static_cast<int32_t>(of_encoders.size());
  block_table.last_step = {add(step(mesh, true))};
  if (last == 0) return block_table;
  block_table.step = {add(step(mesh, false))};
  for (const int64_t hop : hops_of(layout)) block_table.cuts.push_back({hop, next(), next()});
  return block_table;
}

}  // namespace meshwright
