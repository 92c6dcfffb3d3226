// Dijkstra's shunting yard: operands go straight to the output, and an operator waits on a stack
// until one that binds less tightly arrives. Nothing recurses, however deep the parentheses.

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include <fmt/format.h>

#include "planner/base/expression.h"
#include "planner/base/limits.h"
#include "planner/base/spelling.h"

namespace meshwright {
namespace {

using Code = Expression::Code;

constexpr std::string_view kGrammar = "use integers, names, `+ - * // % **` and parentheses";

struct Operator {
  std::string_view symbol;
  Code code;
  int binding;
};
constexpr std::array<Operator, 6> kBinary{{{"+", Code::add, 1},
                                           {"-", Code::subtract, 1},
                                           {"*", Code::multiply, 2},
                                           {"//", Code::floor_divide, 2},
                                           {"%", Code::modulo, 2},
                                           {"**", Code::power, 4}}};
constexpr Operator kMinus{"-", Code::negate, 3};
constexpr Operator kOpen{"(", Code::number, 0};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Dots and other scripts count, so that `0.5`, `dist.get_rank` or `×` is refused whole.
bool is_in_word(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '.' || byte >= 0x80;
}

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t start = 0; (start = text.find_first_not_of(" \t\r\n")) != std::string_view::npos;) {
    text.remove_prefix(start);
    size_t length = std::ranges::find_if_not(text, is_in_word) - text.begin();
    if (length == 0) length = text.starts_with("//") || text.starts_with("**") ? 2 : 1;
    tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
    if (std::ssize(tokens) > limits::kExpressionTokens) {
      throw ExpressionError(
          fmt::format("has more than {} numbers, names and symbols", limits::kExpressionTokens),
          "simplify it, or give a list with one integer for each rank");
    }
  }
  return tokens;
}

int64_t number_of(std::string_view token) {
  std::string digits = lower_case(token);
  std::erase(digits, '_');
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  const int base = digits.starts_with("0x")   ? 16
                   : digits.starts_with("0o") ? 8
                   : digits.starts_with("0b") ? 2
                                              : 10;
  int64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] =
      std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, value, base);
  if (error == std::errc::result_out_of_range) {
    throw ExpressionError(fmt::format("has {}, which does not fit in 64 bits", quote(token)),
                          "use a number below 2 ** 63");
  }
  if (error != std::errc{} || stop != end) {
    throw ExpressionError(fmt::format("has {}, which is no integer", quote(token)),
                          "write whole numbers in digits, and `*` between factors; a fraction of "
                          "the loss goes into `grad_divisor`");
  }
  return value;
}

[[noreturn]] void reject_token(std::string_view token, std::string_view wanted) {
  const std::string_view help = token == "/"   ? "`/` gives a float in Python; write `//`"
                                : token == "^" ? "write a power as `**`"
                                               : kGrammar;
  throw ExpressionError(fmt::format("has {} where {} should be", quote(token), wanted),
                        std::string(help));
}

Expression::Term operand_of(std::string_view token, std::span<const std::string_view> variables) {
  if (!is_in_word(token.front())) reject_token(token, "a number or a name");
  if (is_digit(token.front()) || token.front() == '.') return {Code::number, number_of(token)};
  const auto found = std::ranges::find(variables, token);
  if (found == variables.end()) {
    throw ExpressionError(fmt::format("has the unknown name {}", quote(token)),
                          suggest(token, variables));
  }
  return {Code::variable, found - variables.begin()};
}

}  // namespace

Expression parse_expression(std::string_view text, std::span<const std::string_view> variables) {
  Expression expression;
  std::vector<Operator> waiting;
  const auto release = [&](int least_binding) {
    for (; !waiting.empty() && waiting.back().binding >= least_binding; waiting.pop_back()) {
      expression.postfix.push_back({waiting.back().code});
    }
  };

  bool wants_operand = true;
  for (const std::string_view token : tokens_of(text)) {
    if (wants_operand && (token == "(" || token == "-")) {
      waiting.push_back(token == "(" ? kOpen : kMinus);
    } else if (wants_operand) {
      if (token == "+") continue;
      expression.postfix.push_back(operand_of(token, variables));
      wants_operand = false;
    } else if (token == ")") {
      release(1);
      if (waiting.empty()) throw ExpressionError("has a `)` that closes nothing", "remove it");
      waiting.pop_back();
    } else {
      const auto* binary = std::ranges::find(kBinary, token, &Operator::symbol);
      if (binary == kBinary.end()) reject_token(token, "an operator");
      // Only `**` groups from the right.
      release(binary->binding + (binary->code == Code::power ? 1 : 0));
      waiting.push_back(*binary);
      wants_operand = true;
    }
  }
  if (wants_operand) {
    throw ExpressionError("ends where a number or a name should be", std::string(kGrammar));
  }
  release(1);
  if (!waiting.empty()) throw ExpressionError("leaves a `(` open", "close it");
  return expression;
}

}  // namespace meshwright
