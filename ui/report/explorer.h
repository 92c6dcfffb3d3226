#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "planner/base/enum_table.h"
#include "planner/interop/import.h"
#include "ui/report/picture.h"

namespace meshwright {

enum class Tab : uint8_t { mesh, costs, timeline, scaling, compare };
template <>
inline constexpr auto kNames<Tab> = names("mesh", "costs", "timeline", "scaling", "compare");

enum class Shade : uint8_t { dark, light };
template <>
inline constexpr auto kNames<Shade> = names("dark", "light");

struct ExplorerOptions {
  std::string file;   ///< Empty: an example.
  std::string bytes;  ///< Of `file`, which may be a pipe.
  ImportOptions reading;
  std::shared_ptr<const report::Picture> recorded;  ///< Of a script, under the plan in `file`.
  std::string screenshot;
  std::string log;
  std::array<int, 2> size{};  ///< In pixels. Zeros: what suits the screen.
  float scale = 0;            ///< 0: the screen's.
  Tab tab = Tab::mesh;
  Shade shade = Shade::dark;
};

/// The explorer is a module, loaded on first need, so the other commands need no graphics library.
struct Explorer {
  /// Returns when the window is closed. Throws a `Failure` if none can be opened.
  void (*run)(const ExplorerOptions& options);
};

inline constexpr const char* kWithoutDisplay =
    "`meshwright explain FILE --html page.html` writes a page to open in any browser";

}  // namespace meshwright
