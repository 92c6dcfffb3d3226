#include "planner/ir/program.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

namespace meshwright {

const Role& Program::role_of(Rank rank) const {
  const int64_t index = mesh[roles_over].index_of(rank);
  return *std::ranges::find_if(
      roles, [&](const Role& role) { return std::ranges::binary_search(role.members, index); });
}

Role flat_role(std::vector<int64_t> members, Block block) {
  RoleCode code{{{std::make_shared<const Block>(std::move(block))}}};
  code.chunks.emplace_back()[Phase::forward] = {{0, Entry::forward}};
  return {std::move(members),
          std::make_shared<const RoleCode>(std::move(code)),
          {0},
          {{Phase::forward}}};
}

std::vector<const Block*> blocks_of(const Program& program) {
  std::vector<const Block*> blocks;
  std::set<const void*> seen;
  for (const Role& role : program.roles) {
    if (!seen.insert(role.code.get()).second) continue;
    for (const Unit& unit : role.code->units) {
      if (seen.insert(unit.block.get()).second) blocks.push_back(unit.block.get());
    }
  }
  return blocks;
}

Slot Instruction::slot(ValueId id) const {
  const Value& held = value(id);
  if (held.scope == Scope::linked) {
    return {unit->links[held.link.index], held.use == Use::cache ? call.micro_batch : 0,
            held.link.buffer};
  }
  return {unit_index, held.scope == Scope::micro_batch ? call.micro_batch : 0, id};
}

Cursor::Cursor(const Role& role) : role_(&role) { skip_empty(); }

Instruction Cursor::operator*() const {
  const Invocation invocation = routine()[invocation_];
  const Unit& unit = role_->code->units[invocation.unit];
  return {&unit.block->bodies[invocation.entry][op_], &unit, invocation.unit,
          role_->schedule[call_]};
}

Cursor& Cursor::operator++() {
  ++op_;
  skip_empty();
  return *this;
}

const Routine& Cursor::routine() const {
  const Call& call = role_->schedule[call_];
  return role_->code->chunks[call.chunk][call.phase];
}

void Cursor::skip_empty() {
  for (; !done(); ++call_, invocation_ = 0) {
    for (const Routine& steps = routine(); invocation_ < steps.size(); ++invocation_, op_ = 0) {
      const auto [unit, entry] = steps[invocation_];
      if (op_ < role_->code->units[unit].block->bodies[entry].size()) return;
    }
  }
}

std::string describe(const Instruction& instruction, const Mesh* mesh) {
  const Op& op = *instruction.op;
  const Call& call = instruction.call;
  std::string text(name_of(op.kind));
  if (is_communication(op.kind)) {
    const Group group = group_of(op);
    text += fmt::format(" over {}", mesh != nullptr ? mesh->name(group) : name_of(group));
  }
  const Block& block = *instruction.unit->block;
  if (block.name.empty()) {
    return fmt::format("{} (op {})", text, &op - block.bodies[Entry::forward].data() + 1);
  }
  text += fmt::format(" in {}", block.name);
  if (call.phase == Phase::begin) return text + " (at the start of the step)";
  if (call.phase == Phase::finish) return text + " (at the end of the step)";
  const bool forward = is_forward(call.phase) ||
                       (is_transfer(op.kind) && op.get<Transfer>().channel == Channel::forward);
  return fmt::format("{} ({} of micro-batch {}{})", text, forward ? "forward" : "backward",
                     call.micro_batch, call.chunk > 0 ? fmt::format(", chunk {}", call.chunk) : "");
}

std::string parameter_name(const Parameter& parameter, int64_t layer) {
  return fmt::format(fmt::runtime(parameter.name), layer);
}

}  // namespace meshwright
