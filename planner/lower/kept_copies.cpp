#include "planner/lower/kept_copies.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "planner/base/field.h"
#include "planner/ir/op_work.h"
#include "planner/job/framework.h"

namespace meshwright {
namespace {

/// Adds a buffer that lives only beside the operands of the op at `index`.
void reserve_beside(Block& block, Body& body, size_t index, Value buffer) {
  const ValueId id = block.add(std::move(buffer));
  const auto at =
      body.insert(body.begin() + static_cast<ptrdiff_t>(index), {OpKind::reserve, {}, {id}});
  body.insert(at + 2, {OpKind::release, {id}});
}

bool has_adapters(const Block& block) {
  return std::ranges::any_of(
      block.buckets, [](const Bucket& bucket) { return bucket.parameters.front().is_adapter; });
}

/// The embedding gives fp32, and a sum with a narrower value stays in it.
void widen_residual_stream(Block& block) {
  std::vector<bool> is_wide(block.values.size());
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      const bool adds_to_it =
          op.kind == OpKind::add &&
          std::ranges::any_of(op.inputs, [&](ValueId id) { return is_wide[id]; });
      if (op.kind != OpKind::take && !adds_to_it) continue;
      for (const ValueId id : op.outputs) {
        is_wide[id] = true;
        if (bytes_of(block.values[id].dtype) == 2) block.values[id].copies = 2;
      }
    }
  }
}

const std::vector<std::string>& guided_in_turn(Framework framework) {
  static EnumTable<Framework, std::once_flag> read;
  static EnumTable<Framework, std::vector<std::string>> all;
  std::call_once(read[framework], [&] {
    Findings findings;
    Section keys(framework_file(framework, findings));
    for (const Field& family : keys["guides_in_turn"].list().value_or(std::vector<Field>{})) {
      all[framework].push_back(family.text().value());
    }
  });
  return all[framework];
}

}  // namespace

void keep_eager_results(Block& block) {
  const auto gatings = [&](Entry entry, const Op& gradient) {
    return std::ranges::count_if(block.bodies[entry], [&](const Op& op) {
      return op.kind == OpKind::swiglu && op.inputs[0] == gradient.inputs[1] &&
             op.inputs[1] == gradient.inputs[2];
    });
  };
  for (const Op& op : block.bodies[Entry::backward]) {
    if (op.kind != OpKind::swiglu_grad || !op.variants[Variant::unfused]) continue;
    // The gate's activation is saved with the gate. If it is made again, it lives as briefly as the
    // gradient does.
    const bool is_saved = gatings(Entry::forward, op) > 0 && gatings(Entry::backward, op) == 0;
    block.values[op.inputs[is_saved ? 1 : 0]].copies = 2;
  }
  for (Body& body : block.bodies.values) {
    const auto op = std::ranges::find(body, OpKind::embed_weight_grad, &Op::kind);
    if (op == body.end()) continue;
    const Value table = block.values[op->updates[0]];
    if (!block.buckets[table.link.index - kStepLink - 1].replication.tied) continue;
    reserve_beside(
        block, body, op - body.begin(),
        {.shape = table.shape, .use = Use::gradients, .element_bytes = table.element_bytes});
  }
}

void keep_autocast_copies(Block& block, const Runtime& runtime) {
  if (block.bodies[Entry::backward].empty()) return;
  // PEFT leaves the frozen model in 16 bits, and casts each adapter's input to fp32.
  const bool adapts = has_adapters(block);
  if (!adapts) widen_residual_stream(block);
  if (runtime.compile) return;  // It makes each cast once.

  // Each product saves its own cast of an input in fp32.
  std::vector<int> savers(block.values.size());
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      if (op.kind == OpKind::linear_weight_grad) ++savers[op.inputs.back()];
      if (op.kind == OpKind::attention && adapts) ++savers[op.outputs[0]];
    }
  }
  for (size_t id = 0; id < savers.size(); ++id) {
    if (savers[id] > 1) block.values[id].copies = savers[id];
  }
}

void keep_one_chunk_of_logits(Block& block, const Runtime& runtime) {
  Body& backward = block.bodies[Entry::backward];
  const auto loss = std::ranges::find(backward, OpKind::logit_stats_grad, &Op::kind);
  if (loss == backward.end()) return;
  const Shape logits = block.values[loss->inputs[1]].shape;
  const auto is_like_logits = [&](const Value& value) {
    return value.scope == Scope::micro_batch &&
           std::ranges::equal(value.shape, logits, {}, &Size::expected, &Size::expected);
  };
  const double share = 1 / static_cast<double>(runtime.loss_chunks);
  for (Value& value : block.values) {
    if (is_like_logits(value)) value.copies = share;
  }
  if (!runtime.compile) {
    // Their gradient in `dtype` is made only once those are freed.
    const double each = bytes_of(DType::fp32) * autograd_logit_copies(loss->get<Window>()) -
                        element_bytes_of(block.values[loss->outputs[0]]);
    reserve_beside(block, backward, loss - backward.begin(),
                   {.shape = logits, .copies = each * share / bytes_of(DType::fp32)});
  }
  for (const Op& op : block.bodies[Entry::forward]) {
    // The gradient of the head's input is put together in fp32.
    if (op.kind != OpKind::linear || !is_like_logits(block.values[op.outputs[0]])) continue;
    Value& input = block.values[op.inputs[0]];
    input.copies = 1 + bytes_of(DType::fp32) / element_bytes_of(input);
  }
  for (Body& body : block.bodies.values) {
    // FSDP sums the pieces' gradients in one buffer, and copies that to reduce it.
    const auto op = std::ranges::find_if(body, [&](const Op& each) {
      return each.kind == OpKind::linear_weight_grad &&
             is_like_logits(block.values[each.inputs[0]]);
    });
    if (op == body.end()) continue;
    const Value sum = block.values[op->updates[0]];
    reserve_beside(block, body, op - body.begin(),
                   {.shape = sum.shape, .use = Use::gradients, .element_bytes = sum.element_bytes});
  }
}

void keep_one_branch(PartBlocks& blocks, Framework framework, std::string_view family) {
  if (std::ranges::count(guided_in_turn(framework), family) == 0) return;
  const auto halve = [](Block& block) {
    for (Value& value : block.values) {
      if (value.scope == Scope::micro_batch) value.copies = 0.5;
    }
  };
  halve(blocks.embedding);
  for (auto& [kind, layer] : blocks.layers) halve(layer);
  halve(blocks.head);
}

}  // namespace meshwright
