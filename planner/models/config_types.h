#pragma once

#include <span>
#include <string>
#include <string_view>

#include "planner/base/field.h"
#include "planner/nn/model.h"

namespace meshwright {

/// An architecture of transformers or diffusers whose config.json can be read.
struct ConfigType {
  std::string_view name;  ///< Its `model_type`, or its `_class_name`.
  Model (*read)(Section& config);
  std::string_view head;      ///< The class that is modelled, if the library has several.
  std::string_view defaults;  ///< What the library takes for keys that are left out, in YAML.
};

std::span<const ConfigType> config_types();

/// What a config of a known type reads as, faults aside.
Model model_of_config(const std::string& text);

/// Warns of each part of a language model's config that changes its cost or its numbers, and that
/// `model` leaves out.
void warn_of_parts_not_modelled(Section& config, const ConfigType& type, const Model& model);

void warn_not_modelled(const Field& field, std::string_view value, std::string_view instead);

}  // namespace meshwright
