#include "planner/lower/differentiate.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "planner/ir/op_table.h"

namespace meshwright {
namespace {

void write_backward(Block& block) {
  Tape tape(block);
  for (const Op& op : block.bodies[Entry::forward] | std::views::reverse) {
    const OpDefinition& definition = definition_of(op.kind);
    if (!definition.traits.is_boundary &&
        std::ranges::none_of(op.outputs, [&](ValueId id) { return tape.has_gradient(id); })) {
      continue;
    }
    if (definition.gradient == nullptr) {
      throw std::logic_error(fmt::format("{} has no gradient rule", name_of(op.kind)));
    }
    definition.gradient(tape, op);
  }
}

/// The forward body as if detached values were neither taken nor given.
Body without_detached(const Block& block) {
  Body body;
  for (Op op : block.bodies[Entry::forward]) {
    if (op.kind == OpKind::take || op.kind == OpKind::give) {
      ValueIds& ids = op.kind == OpKind::take ? op.outputs : op.inputs;
      const auto is_detached = [&](ValueId id) { return block.values[id].is_detached; };
      ids.erase(std::ranges::remove_if(ids, is_detached).begin(), ids.end());
      if (ids.empty()) continue;
    }
    body.push_back(std::move(op));
  }
  return body;
}

}  // namespace

void differentiate(Block& block) {
  if (std::ranges::any_of(block.values, &Value::is_detached)) {
    Body whole = std::exchange(block.bodies[Entry::forward], without_detached(block));
    write_backward(block);
    block.bodies[Entry::forward] = std::move(whole);
  } else {
    write_backward(block);
  }
  remove_markers(block);
}

void remove_markers(Block& block) {
  std::vector<ValueId> same(block.values.size());
  std::iota(same.begin(), same.end(), 0);
  std::erase_if(block.bodies[Entry::forward], [&](const Op& op) {
    if (op.kind == OpKind::vary) same[op.outputs[0]] = op.inputs[0];
    return op.kind == OpKind::vary;
  });
  for (Body& body : block.bodies.values) {
    for (Op& op : body) {
      for (ValueId& input : op.inputs) input = same[input];
    }
  }
}

void split_backward(Block& block) {
  Body& backward = block.bodies[Entry::backward];
  const auto moved =
      std::ranges::stable_partition(backward, [](const Op& op) { return op.updates.empty(); });
  block.bodies[Entry::weights].assign(std::move_iterator(moved.begin()),
                                      std::move_iterator(moved.end()));
  backward.erase(moved.begin(), moved.end());
}

}  // namespace meshwright
