#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "planner/interop/import.h"
#include "planner/plan/plan.h"

namespace meshwright {

enum class FileKind : uint8_t {
  plan,     ///< Perhaps one with a fault.
  job,      ///< A launch script or a config that `import` reads.
  foreign,  ///< One that it refuses by its framework's name.
  other,
};

FileKind kind_of_input(const std::string& text, const std::filesystem::path& file);

/// Whether it is the config.json of a model of transformers or diffusers.
bool is_model_config(const std::string& text);

/// Reads a plan file, or anything that `import` reads, and applies `options.set`. The plan's `text`
/// is always that of a plan file, but its `lines` are those of `text`. Its `warnings` hold errors
/// where the framework would not start. Throws a `Failure`, also for a value that the file sets but
/// that cannot be known, since a default would make it another job.
Plan open_plan(const std::string& text, const std::filesystem::path& file,
               const ImportOptions& options = {});

}  // namespace meshwright
