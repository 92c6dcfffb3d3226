#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "planner/interop/shell_variables.h"

// The conditions of a script, as far as they can be decided without running it.
namespace meshwright::shell {

using Words = std::span<const std::string>;

/// In this order, "and" is the minimum and "or" the maximum.
enum class Truth : uint8_t { no, maybe, yes };

inline Truth truth(bool value) { return value ? Truth::yes : Truth::no; }
inline Truth negated(Truth value) { return static_cast<Truth>(2 - static_cast<int>(value)); }

inline bool is_any(std::string_view word, std::span<const std::string_view> known) {
  return std::ranges::find(known, word) != known.end();
}

Truth matches(std::string_view subject, std::string_view pattern);

/// Of `test` or `[ … ]`. `&&` and `||` cut a `[[ … ]]` into parts, so each bracket may be missing.
Truth test(Words words, Variables& variables);

}  // namespace meshwright::shell
