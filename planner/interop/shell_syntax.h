#pragma once

#include <string>
#include <string_view>
#include <vector>

// As much of the shell's grammar as launch scripts use.
namespace meshwright::shell {

inline constexpr size_t kNone = std::string_view::npos;

/// The words up to an operator, as they are written: with their quotes and `$`s, but without
/// comments and redirections.
struct Statement {
  std::vector<std::string> words;
  std::string ends_with;  ///< `;` also for a line's end, or one of `;; & && | || ( )`.
  int last_line = 0;
  std::string output;  ///< The word after `>`.
  /// A here-document, as a word that expands as it would, and the line of its first row.
  std::string input;
  int input_line = 0;
};

/// Throws a `Failure` for a quote or a bracket that is never closed.
std::vector<Statement> split_statements(std::string_view script);

/// Just past the quotation, substitution or bracket that opens at `at`; `kNone` if it is not
/// closed.
size_t end_of_nest(std::string_view text, size_t at);

/// The length of the variable's name that `text` starts with, if any.
size_t name_length(std::string_view text);

/// `text` as one word that means just that.
std::string quoted(std::string_view text);

}  // namespace meshwright::shell
