#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

// What a tool printed, as people save it: with a terminal's colours, a launcher's tags or
// Windows line ends.
namespace meshwright {

/// Why such a text cannot be read.
class BadText : public std::runtime_error {
 public:
  BadText(int64_t line, const std::string& cause, std::string help)
      : std::runtime_error(cause), line_(line), help_(std::move(help)) {}

  [[nodiscard]] int64_t line() const { return line_; }  ///< From 1; 0 if no line is to blame.
  [[nodiscard]] const std::string& help() const { return help_; }

 private:
  int64_t line_;
  std::string help_;
};

using Words = std::span<const std::string_view>;

/// Calls `visit` with the number and the words of each line.
void for_each_line(std::string_view text, const std::function<void(int64_t, Words)>& visit);

/// The count that makes up the rest of a word that starts with `prefix`: 12 for `NV12`.
std::optional<int64_t> count_after(std::string_view prefix, std::string_view word);

}  // namespace meshwright
