#pragma once

#include <string>
#include <vector>

#include "planner/job/layout.h"
#include "ui/gui/state/plan_text.h"

// What a gesture on the layout means for the plan's keys. `layout` is the one on screen, and
// `written` the keys that it came from.
namespace meshwright::gui {

/// Sets one degree. If it can, a data axis takes up the difference so that `gpus` ranks remain;
/// with 0 `gpus`, none does. Keys that follow from the degrees are kept in step.
Changes change_degree(const Keys& written, const Layout& layout, Axis axis, int64_t degree,
                      int64_t gpus);

/// Puts `axis` in the place that `target` has in the order.
Changes move_axis(const Layout& layout, Axis axis, Axis target);

/// Sets any other key, and drops the keys that were derived from its old value.
Changes change_key(const Keys& written, const std::string& key, const std::string& typed);

/// The axes of degree 2 or more, outermost first.
std::vector<Axis> used_axes(const Layout& layout);

/// The divisor of `gpus` after `degree` in the direction of `sign`; `degree` if there is none.
int64_t next_degree(int64_t degree, int64_t gpus, int sign);

}  // namespace meshwright::gui
