#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/interop/shell_files.h"
#include "planner/interop/shell_variables.h"

namespace meshwright::shell {

/// A program and its arguments, which may hold the marks of unknown values.
struct Command {
  std::vector<std::string> words;
  int last_line = 0;
  Environment environment;
};

/// The commands that the script may start when it is given no arguments, found without starting
/// any. It follows assignments, functions, and those `if`s and `case`s that only compare values.
/// The body of a loop is read once, and that of a function that nothing calls at the end. A
/// command's environment has the variables that are `wanted`. A file that it sources is read in
/// place, if it is found, and those that it writes are added to `files`. Throws a `Failure`.
/// With `doubts`, any test may go either way.
std::vector<Command> commands_of(std::string_view script, std::span<const std::string> wanted,
                                 Variables& variables, Files& files, bool doubts = false);

}  // namespace meshwright::shell
