#pragma once

#include <set>
#include <string>
#include <vector>

#include "planner/interop/dialect.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {

/// A fault that stands unless the finished plan fails one of its conditions.
struct Objection {
  Diagnostic diagnostic;
  std::span<const Condition> when;
  std::string setting;     ///< The name by which `--ignore-setting` waives it.
  bool of_layout = false;  ///< It goes away with the file's layout.
};

/// What the settings of a framework say about a plan.
struct Reading {
  Facts facts = Facts::object();
  KeyLines lines;              ///< Of the facts that a setting states. The others follow from them.
  std::set<std::string> open;  ///< Keys whose setting gives no value, and which so take no default.
  std::vector<Setting> unused;
  std::vector<Setting> unknown;  ///< Those of `unused` that the dialect does not list.
  std::vector<Objection> unsupported;
  std::vector<Objection> refusals;  ///< The framework's own.
  Diagnostics contradictions;       ///< Among the sizes.
  Diagnostics warnings;
};

/// `given` overrides the settings. Only keys of a plan file are left in the result.
Reading read_settings(const Dialect& dialect, const Source& source, const Facts& given);

/// Sorts the settings that did not go into the plan, and finds those that the framework refuses.
/// `illegible` are settings of the dialect with a value that it does not have.
void sort_unused(const Dialect& dialect, const Source& source,
                 std::span<const Setting* const> illegible, Reading& reading);

/// Turns what frameworks say in their own terms into keys of a plan.
void derive_model(Reading& reading);
void derive_implied(const Dialect& dialect, Reading& reading);
/// Engines have one pair of flags for the sides of a video and of an image.
void derive_image(Reading& reading);
void derive_speech(Reading& reading);
/// What the visible GPUs say, where no launcher's option gives the number of ranks.
void derive_ranks(Facts& facts);
void derive_tokens(Facts& facts);
void derive_offloaded_layers(Reading& reading);
/// Under DeepSpeed, the model is still that of transformers.
void derive_trainer_runtime(Facts& facts);
void derive_batch(Reading& reading);
void derive_stages(Spare spare_layers, Reading& reading);
void derive_recompute(Reading& reading);
/// Sharding by the frameworks' defaults, and none where there is nothing to shard over.
void derive_sharding(Facts& facts);

}  // namespace meshwright::interop
