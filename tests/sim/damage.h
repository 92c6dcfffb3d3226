#pragma once

#include <functional>

#include "planner/ir/program.h"

namespace meshwright {

/// Edits a copy of each of the role's blocks that has such an op in that body.
void edit_blocks_with(Role& role, Entry entry, OpKind kind,
                      const std::function<void(Block&)>& edit);

// Ways to break a program on purpose. Stages and blocks are shared between roles, so these edit
// copies. Each throws if it finds nothing to edit: a test must not pass on an intact program.

/// Applies `edit` to every op of `kind` in the bodies `entry` of a role.
void edit_ops(Role& role, Entry entry, OpKind kind, const std::function<void(Op&, Block&)>& edit);

/// Removes those ops, and the waits for them.
void drop_ops(Role& role, Entry entry, OpKind kind);

}  // namespace meshwright
