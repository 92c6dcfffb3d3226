#include "planner/nn/model_blocks.h"

#include <algorithm>
#include <map>
#include <utility>

#include "planner/ir/op_work.h"
#include "planner/nn/encoder_layers.h"

namespace meshwright {
namespace {

using Values = std::vector<Value>;

/// An encoder's result, spread over the language model's tokens.
struct EncoderResult {
  Value value;
  int64_t depth;  ///< The layers that come before it is added.
};

Values given_by(const Block& block) {
  Values given;
  for (const ValueId id : block.bodies[Entry::forward].back().inputs) {
    given.push_back(block.values[id]);
  }
  return given;
}

/// One more value, after those that the block takes already.
ValueId take_another(Block& block, const Value& value) {
  Body& body = block.bodies[Entry::forward];
  if (body.front().kind != OpKind::take) body.insert(body.begin(), {OpKind::take});
  return body.front().outputs.emplace_back(block.add(value));
}

void pass_through(Block& block, const Value& value) {
  const ValueId id = take_another(block, value);
  block.bodies[Entry::forward].back().inputs.push_back(id);
}

/// Marks what is taken as it was given, and then what is given if no gradient can come of it.
void detach(Block& block, const std::vector<bool>& taken) {
  std::vector<bool> is_active;
  is_active.reserve(block.values.size());
  for (const Value& value : block.values) is_active.push_back(is_trained(block, value));
  const auto active = [&](ValueId id) -> bool { return is_active[id]; };
  for (const Op& op : block.bodies[Entry::forward]) {
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const bool is_taken = op.kind == OpKind::take;
      is_active[op.outputs[i]] = is_taken ? !taken.at(i) : std::ranges::any_of(op.inputs, active);
      block.values[op.outputs[i]].is_detached = is_taken && taken.at(i);
    }
  }
  for (const ValueId id : block.bodies[Entry::forward].back().inputs) {
    block.values[id].is_detached = !active(id);
  }
}

/// Writes the encoders one after the other. The results of earlier ones pass through later ones.
class EncoderChain {
 public:
  EncoderChain(const Recipe& recipe, const ParallelConfig& parallel)
      : recipe_(recipe),
        parallel_(parallel),
        placeholders_(placeholders_of(recipe.model, recipe.workload)) {}

  void add(const Part& part) {
    const auto place = std::ranges::find(placeholders_, &part, &Placeholders::encoder);
    part_ = &part;
    // What is cached has been encoded.
    is_idle_ = place == placeholders_.end() || recipe_.workload.cached > 0;
    const PartBlocks own = part_blocks(
        part, recipe_,
        {.batch = parallel_.batch, .tp = splits_over_tp(part, parallel_.tp) ? parallel_.tp : 1});
    known_.clear();
    append(own.embedding, false);
    for (int64_t layer = 0; const auto& [kind, count] : own.runs) {
      for (int64_t i = 0; i < count; ++i) append(own.layers.at(kind), true, layer++);
    }
    append(own.head, false);
    const Block placing = is_idle_ ? Block{.name = "an idle encoder's results"}
                                   : place_results(recipe_, parallel_, *place, given_by(own.head));
    append(placing, false);
    if (is_idle_) return;
    const Values given = given_by(blocks.distinct.back().forward);
    const auto count = std::ssize(given) - std::ssize(results);
    for (int64_t depth = 0; depth < count; ++depth) {
      results.insert(results.begin() + depth, {given[depth], depth});
    }
  }

  EncoderBlocks blocks;
  std::vector<EncoderResult> results;

 private:
  void append(const Block& written, bool is_layer, int64_t layer = 0) {
    if (is_idle_ || written.bodies[Entry::forward].front().kind != OpKind::take) {
      detached_.clear();
      for (const EncoderResult& result : results) detached_.push_back(result.value.is_detached);
    }
    const auto [known, is_new] = known_.try_emplace({&written, detached_}, blocks.distinct.size());
    if (is_new) blocks.distinct.push_back({chained(written), part_, is_layer});
    blocks.order.push_back({known->second, layer});
    if (is_idle_) return;
    detached_.clear();
    for (const Value& value : given_by(blocks.distinct[known->second].forward)) {
      detached_.push_back(value.is_detached);
    }
  }

  [[nodiscard]] Block chained(Block block) const {
    for (Bucket& bucket : block.buckets) {
      if (splits_over_tp(*part_, parallel_.tp) || bucket.replication.frozen) continue;
      bucket.replication.copies = parallel_.tp;
    }
    if (is_idle_) return {.name = std::move(block.name), .buckets = std::move(block.buckets)};
    for (const EncoderResult& result : results) pass_through(block, result.value);
    detach(block, detached_);
    return block;
  }

  const Recipe& recipe_;
  const ParallelConfig& parallel_;
  std::vector<Placeholders> placeholders_;
  const Part* part_ = nullptr;
  bool is_idle_ = false;
  std::vector<bool> detached_;  ///< By the values that the next block takes.
  std::map<std::pair<const Block*, std::vector<bool>>, size_t> known_;
};

/// Adds the results of that depth to the residual stream that `block` gives, and hands on the
/// deeper ones. The table of tokens gives zeros for a placeholder, so at depth 0 they replace it.
void add_results(Block& block, const std::vector<EncoderResult>& results, int64_t depth) {
  for (const EncoderResult& result : results) {
    if (result.depth > depth) pass_through(block, result.value);
    if (result.depth != depth) continue;
    const ValueId term = take_another(block, result.value);
    Body& body = block.bodies[Entry::forward];
    const ValueId sum = block.add({result.value.shape, result.value.dtype});
    const ValueId stream = std::exchange(body.back().inputs.front(), sum);
    body.insert(body.end() - 1, {OpKind::add, {stream, term}, {sum}});
  }
}

}  // namespace

ModelBlocks model_blocks(const Recipe& recipe, const ParallelConfig& parallel) {
  PartBlocks backbone = part_blocks(recipe.model.backbone(), recipe, parallel);
  EncoderChain chain(recipe, parallel);
  for (const auto& part : recipe.model.parts) {
    if (part->is_media()) chain.add(*part);
  }
  if (chain.results.empty()) return {std::move(chain.blocks), std::move(backbone)};
  add_results(backbone.embedding, chain.results, 0);

  std::vector<LayerRun>& runs = backbone.runs;
  const int64_t deep = deep_layers_of(recipe.model, recipe.workload);
  for (int64_t layer = 0; layer < deep; ++layer) {
    const auto kind = static_cast<LayerKind>(-1 - layer);
    Block& block = backbone.layers[kind] = backbone.layers.at(runs[layer].kind);
    add_results(block, chain.results, layer + 1);
    if (--runs[layer].count == 0) runs.erase(runs.begin() + layer);
    runs.insert(runs.begin() + layer, {kind, 1});
  }
  return {std::move(chain.blocks), std::move(backbone)};
}

std::vector<BlockInstance> sequence_of(const ModelBlocks& blocks) {
  std::vector<BlockInstance> all;
  all.reserve(blocks.encoders.order.size());
  for (const auto [block, layer] : blocks.encoders.order) {
    all.push_back({&blocks.encoders.distinct[block].forward, layer});
  }
  const PartBlocks& backbone = blocks.backbone;
  all.push_back({&backbone.embedding, 0});
  for (int64_t layer = 0; const auto& [kind, count] : backbone.runs) {
    for (int64_t i = 0; i < count; ++i) all.push_back({&backbone.layers.at(kind), layer++});
  }
  all.push_back({&backbone.head, 0});
  return all;
}

bool splits_over_tp(const Part& encoder, int64_t tp) {
  return encoder.media().splits_over_tp && encoder.heads % tp == 0 && encoder.ffn % tp == 0;
}

double useful_flops(const Block& block, const Workload& workload) {
  double flops = 0;
  int passes = 1;
  for (const Op& op : block.bodies[Entry::forward]) {
    flops += work_of(op, block).flops;
    const auto is_detached = [&](ValueId id) { return block.values[id].is_detached; };
    if (op.kind == OpKind::take && !std::ranges::all_of(op.outputs, is_detached)) passes = 2;
  }
  for (const Bucket& bucket : block.buckets) {
    if (bucket.replication.frozen) continue;
    passes =
        std::max(passes, std::ranges::all_of(bucket.parameters, &Parameter::is_adapter) ? 2 : 3);
  }
  return flops * (workload.trains() ? passes : 1);
}

}  // namespace meshwright
