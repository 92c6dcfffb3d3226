// Any text is refused or has a value, and parentheses round it change nothing.

#include "planner/base/expression.h"

#include <array>
#include <limits>
#include <optional>

#include "planner/base/enum_table.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {
namespace {

std::optional<int64_t> value_of(std::string_view text) {
  using Limits = std::numeric_limits<int64_t>;
  constexpr std::array<int64_t, 5> kValues{0, -1, 7, Limits::min(), Limits::max()};
  try {
    return evaluate(parse_expression(text, names("a", "b", "rank", "least", "most")), kValues);
  } catch (const ExpressionError& error) {
    require(!error.help.empty(), "a refusal has help");
    return std::nullopt;
  }
}

}  // namespace

void fuzz(std::string_view text) {
  const auto value = value_of(text);
  if (!value) return;
  // With its parentheses, it may be too long.
  const auto enclosed = value_of("(" + std::string(text) + ")");
  require(enclosed == value || (!enclosed && text.size() > 100), "parentheses keep the value");
}

}  // namespace meshwright
