#pragma once

#include <cstdint>
#include <string>

#include "planner/base/enum_table.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace meshwright {

enum class Shell : uint8_t { bash, zsh, fish };
template <>
inline constexpr auto kNames<Shell> = names("bash", "zsh", "fish");

}  // namespace meshwright

namespace meshwright::cli {

/// Ends each command's `--help` with an example.
void add_examples(CLI::App& program);

/// Made from the parser itself, so it knows every command, flag and choice.
std::string completion_script(CLI::App& program, Shell shell);

}  // namespace meshwright::cli
