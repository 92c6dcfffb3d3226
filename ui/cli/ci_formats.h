#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ui/commands/output.h"

// The forms in which CI systems take diagnostics.
namespace meshwright::cli {

/// What became of one file.
struct FileReport {
  std::string file;
  Diagnostics diagnostics;
  std::vector<Skipped> skipped;
};

/// One JUnit document: a suite for each file, with a case for each area of rules.
std::string as_junit(const std::vector<FileReport>& reports, bool strict);

/// GitHub Actions' workflow commands, a line each, which annotate the file in a pull request.
std::string as_github(const FileReport& report, bool strict);

}  // namespace meshwright::cli
