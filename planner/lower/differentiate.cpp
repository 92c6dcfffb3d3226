#include "planner/lower/differentiate.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>

#include <fmt/format.h>

#include "planner/ir/op_table.h"

namespace meshwright {

void differentiate(Block& block) {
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
  block.bodies[Entry::weights].assign(moved.begin(), moved.end());
  backward.erase(moved.begin(), moved.end());
}

}  // namespace meshwright
