#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/interop/python_syntax.h"
#include "planner/interop/settings.h"

// A recipe of Megatron-Bridge is a function that fills a `ConfigContainer`. It is read into the
// keys that the same config has in YAML, so that one table serves both.
namespace meshwright::interop {

inline constexpr std::string_view kBridgeConfig = "ConfigContainer";

bool is_for_bridge(const python::Module& module);

/// Adds what a statement says by calling the library, to the `settings` that it assigns. A function
/// that makes or changes the config becomes the setting `recipe.NAME`.
void read_bridge_calls(const std::string& statement, const python::Module& module,
                       std::vector<Setting>& settings);

/// `cfg.model.seq_length` becomes `model.seq_length`. Local names, and what is `None`, are dropped.
std::vector<Setting> as_bridge_keys(std::span<const Setting> leaves);

}  // namespace meshwright::interop
