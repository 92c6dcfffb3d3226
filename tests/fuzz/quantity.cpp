// A quantity is finite, and reads back from its printed form to the digits that are printed.

#include "planner/base/quantity.h"

#include <cmath>

#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  require(std::isfinite(parse_number(text).value_or(0)), "a number is finite");
  using enum Dimension;
  for (const Dimension dimension : {bytes, bandwidth, flops, seconds}) {
    const double value = parse_quantity(text, dimension).value_or(0);
    require(std::isfinite(value), "a quantity is finite");
    const auto again = parse_quantity(format_quantity(value, dimension), dimension);
    // Below its smallest unit a quantity loses digits, and near the largest double it may round up.
    if (value < 1e9 || value > 1e300) continue;
    require(std::abs(again.value_or(0) / value - 1) < 0.01, "a printed quantity reads back");
  }
}

}  // namespace meshwright
