#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "planner/models/family.h"

namespace meshwright {

/// A part that later keys may still override, and the name of its model. No part means a fault.
struct NamedPart {
  std::string name;
  std::unique_ptr<Architecture> part;
};

/// A config.json, or its folder. Its faults are reported on `field`, which named the file. Sizes
/// that the file leaves to be derived (`kv_heads`, `head_dim`) stay 0.
NamedPart read_hugging_face_config(const Field& field, const std::filesystem::path& given);

/// The config.json from which transformers or diffusers builds the recipe's model. Throws a
/// `Failure` that says why, if neither can.
nlohmann::ordered_json hugging_face_config(const Recipe& recipe);

}  // namespace meshwright
