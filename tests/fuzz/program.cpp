// A program's text. One that is read prints as a text that reads back.

#include "planner/ir/text.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  std::string printed;
  try {
    printed = print_program(parse_program(text));
  } catch (const Failure& failure) {
    require_explained(failure.diagnostics());
    return;
  }
  require(print_program(parse_program(printed)) == printed, "a printed program reads back");
}

}  // namespace meshwright
