#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// As much of Python's syntax as it takes to follow names and calls through a recipe.
namespace meshwright::interop::python {

/// Blanks out comments and triple-quoted text, and keeps every line where it is.
std::string without_comments(std::string text);

/// One logical line without its comments. It may span several lines of the file.
struct Statement {
  std::string text;
  int line = 0;
  size_t indent = 0;
};

/// `name=value`, on one line. A positional argument has no name, and a parameter perhaps no value.
struct Argument {
  std::string name;
  std::string value;
};

struct Function {
  std::vector<Argument> parameters;
  std::string returns;  ///< Its annotation.
  std::vector<Statement> body;
  int line = 0;
};

struct Module {
  std::vector<Statement> statements;  ///< Those of its functions too.
  std::map<std::string, Function, std::less<>> functions;
  /// What it calls to get a `config`, and does not define.
  std::set<std::string, std::less<>> imported_recipes;
};

Module outline_of(const std::string& text);

/// A dotted name whose value is read: no target of an assignment, and no keyword of a call.
struct Use {
  std::string_view path;
  size_t at = 0;
};

std::vector<Use> uses_in(std::string_view text);

/// Where the bracket at `open` closes, or the end of the text.
size_t closing_bracket(std::string_view text, size_t open);

/// `text` runs from a call's opening bracket to before its closing one.
std::vector<Argument> arguments_in(std::string_view text);

/// If the statement assigns to a plain name.
std::optional<Argument> assignment_in(std::string_view statement);

/// `x *= 2` becomes an assignment of something unknown, and `x: int = 2` a plain one.
std::string as_plain_assignment(const std::string& statement);

}  // namespace meshwright::interop::python
