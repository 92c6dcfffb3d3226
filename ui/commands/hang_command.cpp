#include "ui/commands/commands.h"

namespace meshwright::cli {

Output hang_command(const std::string&, const Plan*) {
  throw Failure(Diagnostic{.rule = "input.unsupported",
                           .message = "this is not built yet",
                           .help = "give a plan alone"});
}

}  // namespace meshwright::cli
