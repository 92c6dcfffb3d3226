#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/quantity.h"

namespace meshwright::gui {

/// What `run -o` wrote about one layout.
struct SavedRun {
  struct Figure {
    std::string name;
    Dimension dimension;
    std::optional<double> measured;
    std::optional<double> predicted;
  };
  std::string title;
  std::vector<Figure> figures;
};

bool is_saved_run(const std::string& text);

/// One for each layout that ran. Throws a `Failure` if the file is no such report.
std::vector<SavedRun> read_saved_runs(const std::filesystem::path& path);

}  // namespace meshwright::gui
