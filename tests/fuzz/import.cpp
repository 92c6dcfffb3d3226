// Any text is refused with a way out, or gives a plan that reads.

#include "planner/interop/import.h"

#include "planner/plan/plan.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  Import imported;
  try {
    imported = import_plan(std::string(text), "input");
  } catch (const Failure& failure) {
    return require_explained(failure.diagnostics());
  }
  require_explained(imported.warnings);
  parse_plan(imported.plan);
}

}  // namespace meshwright
