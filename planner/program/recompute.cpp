#include "planner/program/recompute.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace meshwright {
namespace {

class Rewriter {
 public:
  Rewriter(Block& block, const std::function<bool(const Op&)>& chosen)
      : block_(block), producers_(block.values.size()), copies_(block.values.size()) {
    for (const Op& op : block.bodies[Entry::forward]) {
      if (!chosen(op)) continue;
      for (const ValueId id : op.outputs) producers_[id] = &op;
    }
  }

  void rewrite(bool whole) {
    if (std::ranges::count(producers_, nullptr) == std::ssize(producers_)) return;
    const Body& forward = block_.bodies[Entry::forward];
    Body backward = std::exchange(block_.bodies[Entry::backward], {});
    block_.bodies[Entry::backward].reserve(forward.size() + backward.size());
    for (const Op& op : forward) {
      if (whole && !op.outputs.empty()) copy_of(op.outputs[0]);
    }
    for (Op& op : backward) emit(std::move(op));
  }

 private:
  ValueId copy_of(ValueId value) {
    if (producers_[value] == nullptr) return value;
    if (!copies_[value]) {
      Op again = *producers_[value];
      for (ValueId& id : again.outputs) {
        const ValueId copy = block_.add(block_.values[id]);
        copies_[std::exchange(id, copy)] = copy;
      }
      emit(std::move(again));
    }
    return copies_[value].value();
  }

  void emit(Op op) {
    for (ValueId& input : op.inputs) input = copy_of(input);
    block_.bodies[Entry::backward].push_back(std::move(op));
  }

  Block& block_;
  std::vector<const Op*> producers_;  ///< By value, if it is to be computed again.
  std::vector<std::optional<ValueId>> copies_;
};

}  // namespace

void recompute(Block& block, const std::function<bool(const Op&)>& chosen, bool whole) {
  Rewriter(block, chosen).rewrite(whole);
}

bool is_recomputed(const Op& op, Recompute mode, const Runtime& runtime) {
  using enum OpKind;
  if (mode == Recompute::full) return op.kind != take;
  if (op.kind == all_gather) {
    const auto& over = op.get<Collective>();
    return runtime.regather_tp && over.group == Group::tp && !over.used_alike;
  }
  if (mode == Recompute::none) return false;
  if (runtime.attention == AttentionKernel::standard) return op.kind == attention;
  return op.kind == norm || op.kind == swiglu || op.kind == activate;
}

}  // namespace meshwright
