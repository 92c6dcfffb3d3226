#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/base/diagnostic.h"

namespace meshwright {

struct ImportOptions {
  std::string from;              ///< One of `import_sources`. Empty: whichever the text looks like.
  std::vector<std::string> set;  ///< `key=value`, for what the text does not say or has wrong.
  std::string recipe;            ///< Of a Python module that has several.
  std::vector<std::string> ignored;  ///< Settings to go on without; `*` is a wildcard.
  bool ignores_layout = false;       ///< For `open_plan`: faults of the layout alone do not matter.
};

struct Import {
  std::string framework;
  std::string plan;                  ///< A plan file, with the next two as comments.
  std::vector<std::string> unused;   ///< Names of settings. Their values may be secrets.
  std::vector<std::string> missing;  ///< Keys of the plan.
  Diagnostics warnings;
};

std::vector<std::string> import_sources();

/// Reads a launch script, a command line or a config, and runs none of it. `file_name` hints at
/// the syntax, and files that the text names are looked for beside it. Throws a `Failure`, whose
/// lines are those of `text`.
Import import_plan(const std::string& text, std::string_view file_name,
                   const ImportOptions& options = {});

}  // namespace meshwright
