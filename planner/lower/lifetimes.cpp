#include "planner/lower/lifetimes.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace meshwright {
namespace {

constexpr std::array kLifeCycle{Entry::forward, Entry::backward, Entry::weights, Entry::retire};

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
      for (const ValueId id : operands(op)) last_use[id] = &op;
    }
  }
  for (const Entry entry : kLifeCycle) {
    Body body;
    body.reserve(2 * block.bodies[entry].size());
    for (Op& op : block.bodies[entry]) {
      ValueIds over;
      for (const ValueId id : operands(op)) {
        if (block.values[id].scope != Scope::micro_batch || last_use[id] != &op) continue;
        last_use[id] = nullptr;
        over.push_back(id);
      }
      if (op.kind != OpKind::release) body.push_back(std::move(op));
      if (!over.empty()) body.push_back({OpKind::release, std::move(over)});
    }
    block.bodies[entry] = std::move(body);
  }
}

}  // namespace meshwright
