#include "ui/commands/commands.h"

namespace meshwright::cli {

Output explain_script_command(const Plan&, const Script&, const ExplainOptions&) {
  throw Failure(Diagnostic{.rule = "input.unsupported",
                           .message = "this is not built yet",
                           .help = "give a plan alone"});
}

}  // namespace meshwright::cli
