#include "tests/sim/damage.h"

#include <algorithm>
#include <stdexcept>

namespace meshwright {

void edit_blocks_with(Role& role, Entry entry, OpKind kind,
                      const std::function<void(Block&)>& edit) {
  RoleCode code = *role.code;
  bool found = false;
  for (Unit& unit : code.units) {
    if (std::ranges::count(unit.block->bodies[entry], kind, &Op::kind) == 0) continue;
    found = true;
    Block block = *unit.block;
    edit(block);
    unit.block = std::make_shared<const Block>(std::move(block));
  }
  if (!found) throw std::runtime_error("the role has no such op to damage");
  role.code = std::make_shared<const RoleCode>(std::move(code));
}

void edit_ops(Role& role, Entry entry, OpKind kind, const std::function<void(Op&, Block&)>& edit) {
  edit_blocks_with(role, entry, kind, [&](Block& block) {
    for (Op& op : block.bodies[entry]) {
      if (op.kind == kind) edit(op, block);
    }
  });
}

void drop_ops(Role& role, Entry entry, OpKind kind) {
  edit_blocks_with(role, entry, kind, [&](Block& block) {
    std::vector<ValueIds> started;
    std::erase_if(block.bodies[entry], [&](const Op& op) {
      if (op.kind == kind && is_communication(kind)) started.push_back(operands(op));
      return op.kind == kind;
    });
    for (Body& body : block.bodies.values) {
      std::erase_if(body, [&](const Op& op) {
        return op.kind == OpKind::wait && std::ranges::count(started, op.inputs) > 0;
      });
    }
  });
}

}  // namespace meshwright
