#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "planner/interop/reading.h"
#include "planner/interop/recognize.h"
#include "planner/plan/plan.h"

// The steps of `import_plan`, which `open_plan` and `export_into` take too.
namespace meshwright::interop {

/// `key=value`, whose values are YAML. A path that leads somewhere is made absolute.
Facts read_given(std::span<const std::string> assignments);

struct Imported {
  Reading reading;
  Plan plan;                        ///< Of the sections that are complete.
  std::string text;                 ///< The same as a plan file.
  Facts partial = Facts::object();  ///< The other sections.
  Diagnostics refusals;             ///< What the framework would say of its settings.
  Diagnostics unsupported;          ///< But for the settings that are ignored.
  Diagnostics warnings;
};

/// Throws a `Failure` for values that no plan may have.
Imported import_match(const Match& match, const std::filesystem::path& folder, Facts given,
                      const ImportOptions& options);

}  // namespace meshwright::interop
