#pragma once

#include <filesystem>

#include "planner/models/model_draft.h"

namespace meshwright {

/// A config.json. Its faults are reported on `field`, which named the file. Sizes that the file
/// leaves to be derived (`kv_heads`, `head_dim`) stay 0, and the draft has no name.
ModelDraft read_hugging_face_config(const Field& field, const std::filesystem::path& path,
                                    const PartChoice& choice);

/// The config.json from which transformers or diffusers builds the recipe's model. Throws a
/// `Failure` that says why, if neither can.
nlohmann::ordered_json hugging_face_config(const Recipe& recipe);

}  // namespace meshwright
