#include "planner/lower/lifetimes.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace meshwright {
namespace {

constexpr std::array kLifeCycle{Entry::forward, Entry::backward, Entry::weights, Entry::retire};

/// In the order of `operands`, without its copy.
void for_each_operand(const Op& op, const auto& visit) {
  for (const ValueIds* part : {&op.outputs, &op.updates, &op.inputs}) {
    for (const ValueId id : *part) visit(id);
  }
}

bool is_awaited(const Op& start, std::span<const Op> later) {
  return std::ranges::any_of(later, [&](const Op& op) {
    return op.kind == OpKind::wait && handle_of(op) == handle_of(start);
  });
}

}  // namespace

void insert_waits(Block& block) {
  Body deferred;
  for (const Entry entry : kLifeCycle) {
    Body& written = block.bodies[entry];
    if (written.empty() && entry != Entry::retire) continue;
    if (deferred.empty() && std::ranges::none_of(written, is_communication, &Op::kind)) continue;
    const Body due = std::exchange(deferred, {});
    Body body;
    body.reserve(2 * written.size() + due.size());
    for (size_t i = 0; i < written.size(); ++i) {
      const Op& op = body.emplace_back(std::move(written[i]));
      if (!is_communication(op.kind) || is_awaited(op, std::span(written).subspan(i + 1))) continue;
      (op.kind == OpKind::send ? deferred : body).push_back(wait_for(op));
    }
    body.insert(body.end(), due.begin(), due.end());
    written = std::move(body);
  }
}

void insert_releases(Block& block) {
  std::vector<const Op*> last_use(block.values.size());
  for (const Entry entry : kLifeCycle) {
    for (const Op& op : block.bodies[entry]) {
      for_each_operand(op, [&](ValueId id) { last_use[id] = &op; });
    }
  }
  for (const Entry entry : kLifeCycle) {
    Body body;
    body.reserve(2 * block.bodies[entry].size());
    for (Op& op : block.bodies[entry]) {
      ValueIds over;
      for_each_operand(op, [&](ValueId id) {
        if (last_use[id] != &op || block.values[id].scope != Scope::micro_batch) return;
        last_use[id] = nullptr;
        over.push_back(id);
      });
      if (op.kind != OpKind::release) body.push_back(std::move(op));
      if (over.empty()) continue;
      Op& release = body.emplace_back();
      release.kind = OpKind::release;
      release.inputs = std::move(over);
    }
    block.bodies[entry] = std::move(body);
  }
}

}  // namespace meshwright
