#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/base/field.h"
#include "planner/plan/plan.h"

// The keys of `workload` for a model of several parts.
namespace meshwright {

/// Reads `images`, `audio_seconds` and `frozen`, once `seq_len` is known. `image` is what that key
/// gave, in pixels.
void read_media(Section& section, const std::optional<Extent>& image, Plan& plan);

/// One name or a list of names of parts or modules. An encoder's `encoder` and `projector` become
/// the modules that they stand for, as do modules that the library's checkpoints fuse.
std::vector<std::string> read_module_names(const Field& field, const std::optional<Model>& model);

}  // namespace meshwright
