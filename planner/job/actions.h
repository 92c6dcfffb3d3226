#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/job/layout.h"

// A pipeline schedule that is given as each rank's list of actions.
namespace meshwright {

/// `F3`; or as PyTorch spells it, with the virtual stage in front: `2F3`.
struct WrittenAction {
  std::optional<int32_t> stage;
  Action::Kind kind = Action::forward;
  int32_t micro_batch = 0;
};

/// Gives nothing for any other text, and for numbers past the limits.
std::optional<WrittenAction> parse_action(std::string_view text);

/// By rank of the pipeline. Every text is one that `parse_action` takes.
using ActionTexts = std::vector<std::vector<std::string>>;

/// What the lists imply for a key that is not written. At least 1.
int64_t listed_chunks(const ActionTexts& texts, int64_t pp);
int64_t listed_micro_batches(const ActionTexts& texts);

/// Reports each rank whose list is not every pass of its own chunks, once and in a possible order.
/// Whether the ranks then wait for each other for ever is for the `schedule` rules to find.
Shared<ActionLists> resolve_actions(const ActionTexts& texts, const Layout& layout, bool trains,
                                    Diagnostics& diagnostics);

/// The layout's lists, with the virtual stages named if there are any.
ActionTexts spell_actions(const Layout& layout);

}  // namespace meshwright
