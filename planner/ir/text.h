#pragma once

#include <string>
#include <string_view>

#include "planner/ir/program.h"

// A program as text. docs/program.md has the grammar.
namespace meshwright {

std::string print_program(const Program& program);

/// Whether the text starts as a program does.
bool is_program_text(std::string_view text);

/// Throws a `Failure` with the line of the first fault. What it returns is safe to `verify`.
Program parse_program(std::string_view text);

}  // namespace meshwright
