#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "planner/models/model_draft.h"

// Where the libraries keep a model's configs.
namespace meshwright {

/// A config.json or its folder; or a diffusers pipeline's model_index.json or its folder. Faults
/// are reported on `field`, which named it, but for those of parts that are not kept.
ModelDraft read_model_files(const Field& field, const std::filesystem::path& path,
                            const PartChoice& choice);

/// Whether it is a folder with a config.json or with a pipeline.
bool holds_model(const std::filesystem::path& folder);

/// The folder in which huggingface_hub keeps what it has downloaded.
std::filesystem::path hub_cache_folder();

/// Whether it has the form `owner/name`, or `name` alone.
bool is_hub_name(std::string_view name);

/// The snapshot of that repository's `main` in the cache, if it `holds_model`.
std::optional<std::filesystem::path> find_in_hub_cache(std::string_view name);

}  // namespace meshwright
