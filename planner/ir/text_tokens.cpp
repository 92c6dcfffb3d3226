#include "planner/ir/text_tokens.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "planner/base/diagnostic.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"

namespace meshwright::text_form {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

/// `text` is not empty, and starts with no space.
size_t token_length(std::string_view text) {
  const auto at = [&](size_t index) { return index < text.size() ? text[index] : '\n'; };
  size_t end = 1;
  if (text.starts_with("..")) return 2;
  if (text[0] == '"') {
    while (at(end) != '"' && at(end) != '\n') end += at(end) == '\\' && at(end + 1) != '\n' ? 2 : 1;
    return at(end) == '"' ? end + 1 : end;
  }
  const bool is_number = is_digit(text[0]) || text[0] == '-';
  if (!is_number && !is_letter(text[0]) && text[0] != '%') {
    while ((at(end) & 0xC0) == 0x80) ++end;  // The rest of a UTF-8 character.
    return end;
  }
  const auto continues_number = [&] {
    return (at(end) == '.' && is_digit(at(end + 1))) ||
           ((at(end) == '-' || at(end) == '+') && text[end - 1] == 'e');
  };
  while (is_letter(at(end)) || is_digit(at(end)) || (is_number && continues_number())) ++end;
  return end;
}

}  // namespace

void Tokens::scan() {
  while (!rest_.empty() && std::string_view(" \t\r\n#").find(rest_[0]) != rest_.npos) {
    if (rest_[0] == '\n') ++next_line_;
    rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }
  next_ = rest_.substr(0, rest_.empty() ? 0 : token_length(rest_));
  rest_.remove_prefix(next_.size());
}

std::string_view Tokens::take() {
  const std::string_view token = next_;
  if (!token.empty()) line_ = next_line_;
  scan();
  return token;
}

bool Tokens::accept(std::string_view token) {
  if (next_ != token) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) fail_to_find(quote(token));
}

std::string_view Tokens::word() {
  if (next_.empty() || !is_letter(next_[0])) fail_to_find("a name");
  return take();
}

size_t Tokens::one_of(std::span<const std::string_view> known, std::string_view what) {
  if (next_.empty() || !is_letter(next_[0])) fail_to_find(what);
  const std::string_view name = take();
  const auto found = std::ranges::find(known, name);
  if (found == known.end()) {
    fail("input.value", fmt::format("{} is not {}", quote(name), what), suggest(name, known));
  }
  return found - known.begin();
}

int64_t Tokens::integer(int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(next_.data(), next_.data() + next_.size(), value);
  if (error == std::errc::invalid_argument || end != next_.data() + next_.size())
    fail_to_find("a whole number");
  const std::string_view token = take();
  if (error != std::errc{} || value < least || value > most) {
    fail("input.value", fmt::format("{} is out of range", quote(token)),
         fmt::format("write a number from {} to {}", format_count(least), format_count(most)));
  }
  return value;
}

double Tokens::number() {
  const auto value = parse_number(next_);
  if (!value || std::abs(*value) > limits::kQuantity) fail_to_find("a number up to 1e24");
  take();
  return *value;
}

std::string Tokens::quoted() {
  if (!next_.starts_with('"')) fail_to_find("a name in double quotes");
  const std::string_view token = take();
  std::string words;
  for (size_t i = 1; i < token.size(); ++i) {
    if (token[i] == '"') return words;
    if (token[i] == '\\') ++i;
    if (i == token.size() || static_cast<unsigned char>(token[i]) < ' ') break;
    words += token[i];
  }
  fail("input.syntax", "this name has no closing quote, or has a control character",
       "write it on one line, between double quotes");
}

void Tokens::fail(std::string rule, std::string message, std::string help) const {
  throw Failure(Diagnostic{.rule = std::move(rule),
                           .message = std::move(message),
                           .help = std::move(help),
                           .line = line_});
}

void Tokens::fail_to_find(std::string_view expected) {
  const std::string_view found = take();
  fail("input.syntax",
       fmt::format("expected {}, but found {}", expected,
                   found.empty() ? "the end of the text" : quote(found)),
       "docs/program.md has the grammar");
}

}  // namespace meshwright::text_form
