#include "planner/base/expression.h"

#include <array>

#include "planner/base/limits.h"

namespace meshwright {
namespace {

using Code = Expression::Code;

[[noreturn]] void overflow() {
  throw ExpressionError("does not fit in 64 bits", "keep every intermediate result below 2 ** 63");
}

int64_t sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t difference(int64_t a, int64_t b) {
  if (__builtin_sub_overflow(a, b, &a)) overflow();
  return a;
}

int64_t product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

/// Python rounds a quotient down, so a remainder takes the sign of the divisor.
int64_t divide(Code code, int64_t a, int64_t b) {
  if (b == 0) {
    throw ExpressionError("divides by zero", "keep what follows each `//` and `%` from being 0");
  }
  // In C++, the least integer over -1 traps, and so does its remainder.
  if (b == -1) return code == Code::modulo ? 0 : difference(0, a);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return code == Code::modulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    throw ExpressionError("has a negative power, which is no integer", "divide with `//` instead");
  }
  if (base >= -1 && base <= 1) return exponent == 0 ? 1 : exponent % 2 == 1 ? base : base * base;
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = product(result, base);
    if (exponent > 1) base = product(base, base);
  }
  return result;
}

int64_t apply(Code code, int64_t a, int64_t b) {
  switch (code) {
    case Code::add: return sum(a, b);
    case Code::subtract: return difference(a, b);
    case Code::multiply: return product(a, b);
    case Code::power: return power(a, b);
    default: return divide(code, a, b);
  }
}

}  // namespace

int64_t evaluate(const Expression& expression, std::span<const int64_t> values) {
  std::array<int64_t, limits::kExpressionTokens> stack;
  size_t depth = 0;
  for (const auto& [code, operand] : expression.postfix) {
    switch (code) {
      case Code::number: stack[depth++] = operand; break;
      case Code::variable: stack[depth++] = values[operand]; break;
      case Code::negate: stack[depth - 1] = difference(0, stack[depth - 1]); break;
      default: --depth; stack[depth - 1] = apply(code, stack[depth - 1], stack[depth]);
    }
  }
  return depth == 1 ? stack[0] : 0;
}

}  // namespace meshwright
