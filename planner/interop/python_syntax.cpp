#include "planner/interop/python_syntax.h"

#include <algorithm>
#include <cctype>

#include "planner/interop/shell_syntax.h"

namespace meshwright::interop::python {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\\";

/// The place after the letter, or after the string, that starts at `at`.
size_t after_piece(std::string_view text, size_t at) {
  const char mark = text[at++];
  if (mark != '"' && mark != '\'') return at;
  while (at < text.size() && text[at] != mark && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// The first of `stops` that is in no bracket and no string, or the end of the text.
size_t find_outermost(std::string_view text, std::string_view stops, size_t at = 0) {
  for (int depth = 0; at < text.size(); at = after_piece(text, at)) {
    const char letter = text[at];
    const bool is_continued = letter == '\n' && at > 0 && text[at - 1] == '\\';
    if (depth <= 0 && !is_continued && stops.find(letter) != stops.npos) break;
    depth += letter == '(' || letter == '[' || letter == '{' ? 1 : 0;
    depth -= letter == ')' || letter == ']' || letter == '}' ? 1 : 0;
  }
  return std::min(at, text.size());
}

std::string on_one_line(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  std::string line(text.substr(0, text.find_last_not_of(kBlanks) + 1));
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return line;
}

size_t dotted_length(std::string_view text) {
  size_t length = shell::name_length(text);
  while (length > 0 && text.substr(length).starts_with('.') &&
         shell::name_length(text.substr(length + 1)) > 0) {
    length += 1 + shell::name_length(text.substr(length + 1));
  }
  return length;
}

/// What follows the first `length` letters and the spaces after them.
std::string_view rest_after(std::string_view text, size_t length) {
  return text.substr(std::min(text.find_first_not_of(" \t", length), text.size()));
}

bool assigns(std::string_view rest) { return rest.starts_with('=') && !rest.starts_with("=="); }

std::vector<Statement> statements_in(std::string_view code) {
  std::vector<Statement> statements;
  int line = 1;
  for (size_t at = 0; at < code.size();) {
    const size_t end = find_outermost(code, "\n", at);
    const std::string_view text = code.substr(at, end - at);
    if (const size_t indent = text.find_first_not_of(kBlanks); indent != text.npos) {
      statements.push_back({std::string(text.substr(indent)), line, indent});
    }
    line += 1 + static_cast<int>(std::ranges::count(text, '\n'));
    at = end + 1;
  }
  return statements;
}

Function function_of(std::string_view header, size_t open) {
  const size_t close = closing_bracket(header, open);
  Function function{.returns = std::string(header.substr(close))};
  for (const Argument& each : arguments_in(header.substr(open, close - open))) {
    const std::string_view text = each.name.empty() ? each.value : each.name;
    if (const size_t length = shell::name_length(text); length > 0) {
      function.parameters.push_back(
          {std::string(text.substr(0, length)), each.name.empty() ? "" : each.value});
    }
  }
  return function;
}

/// The function of `config = function(...)`, unless it is a class or only reworks its argument.
std::string source_of_config(const Statement& statement) {
  const auto assignment = assignment_in(statement.text);
  if (!assignment || (assignment->name != "config" && assignment->name != "cfg")) return "";
  const std::string path = assignment->value.substr(0, dotted_length(assignment->value));
  const std::string name = path.substr(path.rfind('.') + 1);
  const bool reworks = name == "apply_transforms" || name == "replace" || name == "deepcopy";
  return name.empty() || reworks || std::isupper(static_cast<unsigned char>(name[0])) != 0 ? ""
                                                                                           : path;
}

}  // namespace

std::string without_comments(std::string text) {
  for (size_t at = 0; (at = text.find_first_of("#'\"", at)) != std::string::npos;) {
    const std::string triple(3, text[at]);
    const bool is_prose = text[at] != '#' && text.compare(at, 3, triple) == 0;
    const size_t stop = is_prose          ? text.find(triple, at + 3)
                        : text[at] == '#' ? text.find('\n', at)
                                          : text.find_first_of(std::string{text[at], '\n'}, at + 1);
    const size_t end = stop == std::string::npos ? text.size() : stop + (is_prose ? 3 : 1);
    if (is_prose || text[at] == '#') {
      std::replace_if(text.data() + at, text.data() + end, [](char c) { return c != '\n'; }, ' ');
    }
    at = end;
  }
  return text;
}

Module outline_of(const std::string& text) {
  constexpr std::string_view kDef = "def ";
  Module module{.statements = statements_in(without_comments(text))};
  Function* current = nullptr;
  for (const Statement& statement : module.statements) {
    if (statement.indent == 0) current = nullptr;
    if (current != nullptr) current->body.push_back(statement);
    const size_t open = statement.text.find('(');
    if (statement.indent == 0 && statement.text.starts_with(kDef) && open != std::string::npos) {
      const std::string name = statement.text.substr(kDef.size(), open - kDef.size());
      current = &(module.functions[name] = function_of(statement.text, open));
      current->line = statement.line;
    }
    if (std::string source = source_of_config(statement); !source.empty()) {
      module.imported_recipes.insert(std::move(source));
    }
  }
  std::erase_if(module.imported_recipes,
                [&](const std::string& name) { return module.functions.contains(name); });
  return module;
}

std::vector<Use> uses_in(std::string_view text) {
  std::vector<Use> uses;
  for (size_t at = 0; at < text.size();) {
    const size_t length = dotted_length(text.substr(at));
    // After a dot it is an attribute of what a call or an index gave, and after a digit a number.
    const bool continues = at > 0 && (text[at - 1] == '.' ||
                                      std::isdigit(static_cast<unsigned char>(text[at - 1])) != 0);
    if (length > 0 && !continues && !assigns(rest_after(text, at + length))) {
      uses.push_back({text.substr(at, length), at});
    }
    at = length > 0 ? at + length : after_piece(text, at);
  }
  return uses;
}

size_t closing_bracket(std::string_view text, size_t open) {
  return find_outermost(text, ")]}", open + 1);
}

std::vector<Argument> arguments_in(std::string_view text) {
  std::vector<Argument> arguments;
  for (size_t at = 1; at < text.size();) {
    const size_t end = find_outermost(text, ",", at);
    const std::string_view each = text.substr(at, end - at);
    const size_t sign = find_outermost(each, "=");
    if (assigns(each.substr(sign))) {
      arguments.push_back({on_one_line(each.substr(0, sign)), on_one_line(each.substr(sign + 1))});
    } else if (std::string value = on_one_line(each); !value.empty()) {
      arguments.push_back({"", std::move(value)});
    }
    at = end + 1;
  }
  return arguments;
}

std::optional<Argument> assignment_in(std::string_view statement) {
  const size_t length = shell::name_length(statement);
  const std::string_view rest = rest_after(statement, length);
  if (length == 0 || !assigns(rest)) return std::nullopt;
  return Argument{std::string(statement.substr(0, length)), on_one_line(rest.substr(1))};
}

std::string as_plain_assignment(const std::string& statement) {
  const std::string target = statement.substr(0, dotted_length(statement));
  const std::string_view rest = rest_after(statement, target.size());
  const size_t sign = find_outermost(rest, "=");
  if (target.empty() || sign == 0 || !assigns(rest.substr(sign))) return statement;
  if (rest.starts_with(':') && target != "else" && target != "try") {
    return target + std::string(rest.substr(sign));
  }
  return rest.find_first_not_of("+-*/%|") == sign
             ? target + " = ? " + std::string(rest.substr(sign + 1))
             : statement;
}

}  // namespace meshwright::interop::python
