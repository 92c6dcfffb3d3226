#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace meshwright::text_form {

/// Reads a program's text one token at a time. A line break is a space like any other. Whatever
/// finds something else than it expects throws a `Failure`.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { scan(); }

  /// Empty at the end of the text.
  [[nodiscard]] std::string_view peek() const { return next_; }
  /// Of the token that was taken last.
  [[nodiscard]] int line() const { return line_; }

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);

  std::string_view word();
  /// The index of the next word among `known`.
  size_t one_of(std::span<const std::string_view> known, std::string_view what);
  int64_t integer(int64_t least, int64_t most);
  double number();
  std::string quoted();

  /// Calls `item` for each entry of a list with commas.
  template <class Item>
  void list(std::string_view open, std::string_view close, Item item) {
    expect(open);
    if (accept(close)) return;
    item();
    while (accept(",")) item();
    expect(close);
  }

  /// Blames the token that was taken last.
  [[noreturn]] void fail(std::string rule, std::string message, std::string help) const;
  /// Takes the next token, and blames it.
  [[noreturn]] void fail_to_find(std::string_view expected);

 private:
  void scan();

  std::string_view rest_;
  std::string_view next_;
  int line_ = 1;
  int next_line_ = 1;
};

}  // namespace meshwright::text_form
