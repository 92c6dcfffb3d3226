#include "ui/commands/commands.h"

namespace meshwright::cli {

Output check_script_command(const Plan&, const Script&, const ScriptCheckOptions&, bool) {
  throw Failure(Diagnostic{.rule = "input.unsupported",
                           .message = "this is not built yet",
                           .help = "give a plan alone"});
}

}  // namespace meshwright::cli
