#pragma once

#include <span>
#include <string_view>

namespace meshwright {

/// A YAML file of configs/, compiled in so that the program needs no data folder.
struct Preset {
  std::string_view name;
  std::string_view text;
};

std::span<const Preset> model_presets();
std::span<const Preset> gpu_presets();
std::span<const Preset> framework_presets();
std::span<const Preset> example_presets();
std::string_view constants_text();
std::span<const Preset> dialect_presets();

/// The text of docs/rules.md.
std::string_view rules_page();

}  // namespace meshwright
