#include <cstdlib>

#include <dlfcn.h>
#include <fmt/format.h>

#include "exec/engine.h"
#include "ui/commands/commands.h"

namespace meshwright::cli {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

}  // namespace

Output ui_command(const Plan& plan, const Input& input, const Script& script,
                  ExplorerOptions options) {
  if (!is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY")) {
    throw Failure(Diagnostic{.rule = "input.no_display",
                             .message = "there is no display to open a window on",
                             .help = kWithoutDisplay});
  }
  const void* explorer = load_module("meshwright_explorer");
  if (explorer == nullptr) {
    throw Failure(
        Diagnostic{.rule = "input.no_explorer",
                   .message = fmt::format("the explorer could not be loaded: {}", dlerror()),
                   .help = fmt::format("build with MESHWRIGHT_GUI on; or {}", kWithoutDisplay)});
  }
  if (!script.words.empty()) {
    options.recorded = std::make_shared<const report::Picture>(script_picture(plan, script));
  }
  options.file = input.file;
  options.bytes = input.bytes.value_or("");
  options.reading = input.options;
  static_cast<const Explorer*>(explorer)->run(options);
  return {};
}

}  // namespace meshwright::cli
