#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "planner/interop/dialect.h"
#include "planner/interop/import.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {

enum class Language : uint8_t { shell, document, toml, python };

/// The launch command or config in a text, and whose it is.
struct Match {
  const Dialect* dialect;
  Language language;
  Source source;                      ///< With the settings of the configs that it names.
  std::vector<Source> others;         ///< Other commands for the same framework.
  std::vector<Setting> lost_configs;  ///< Settings that name a config which cannot be read.
  std::vector<std::string> configs;   ///< Those that were read from other files.
};

/// Whether a word of the command, without its folder, fits the pattern.
bool starts(const Source& source, const std::string& program);

int64_t count_signs(const Dialect& dialect, std::span<const std::string> signs,
                    const Source& source);

/// Adds the settings of the configs that the source names. They may show that it is for another
/// dialect, which is then taken unless the user `has_named` one.
void follow_configs(const shell::Files& files, bool has_named, Match& match);

/// Throws a `Failure`: `input.unsupported` for a framework that is not read, and
/// `input.unrecognized` for a text that bears no sign of any.
Match recognize(const std::string& text, const std::filesystem::path& file,
                const ImportOptions& options);

}  // namespace meshwright::interop
