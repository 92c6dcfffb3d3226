#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace meshwright {

/// Python's integer arithmetic on 64 bits: `+ - * // % **`, signs and parentheses.
struct Expression {
  enum class Code : uint8_t {
    number,
    variable,
    negate,
    add,
    subtract,
    multiply,
    floor_divide,
    modulo,
    power,
  };
  struct Term {
    Code code;
    int64_t operand = 0;  ///< The number, or the index of the variable's name.
  };
  std::vector<Term> postfix;
};

/// Why an expression cannot be parsed or evaluated. `what()` follows its name: "divides by zero".
struct ExpressionError : std::runtime_error {
  ExpressionError(const std::string& fault, std::string remedy)
      : std::runtime_error(fault), help(std::move(remedy)) {}
  std::string help;
};

/// Throws an `ExpressionError` unless `text` is an expression over `variables`.
Expression parse_expression(std::string_view text, std::span<const std::string_view> variables);

/// `values` go with the variables that it was parsed over. Throws an `ExpressionError` where Python
/// would raise or give a float, and where a result needs more than 64 bits.
int64_t evaluate(const Expression& expression, std::span<const int64_t> values);

}  // namespace meshwright
