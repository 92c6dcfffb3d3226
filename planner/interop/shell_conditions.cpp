#include "planner/interop/shell_conditions.h"

#include <vector>

#include <fnmatch.h>

#include "planner/base/enum_table.h"
#include "planner/base/quantity.h"

namespace meshwright::shell {
namespace {

Truth compare(const std::string& left, std::string_view sign, const std::string& right) {
  if (sign == "=" || sign == "==") return matches(left, right);
  if (sign == "!=") return negated(matches(left, right));
  const auto one = parse_number(left);
  const auto other = parse_number(right);
  if (!one || !other || !is_any(sign, names("-eq", "-ne", "-lt", "-le", "-gt", "-ge"))) {
    return Truth::maybe;
  }
  if (*one == *other) return truth(is_any(sign, names("-eq", "-le", "-ge")));
  return truth(sign == "-ne" || sign[1] == (*one < *other ? 'l' : 'g'));
}

}  // namespace

Truth matches(std::string_view subject, std::string_view pattern) {
  const auto text = in_empty_environment(subject);
  const auto glob = in_empty_environment(pattern);
  return text && glob ? truth(fnmatch(glob->c_str(), text->c_str(), 0) == 0) : Truth::maybe;
}

Truth test(Words words, Variables& variables) {
  std::vector<std::string> values;
  bool inverts = false;
  for (const std::string& word : words) {
    if (word == "!" && values.empty()) {
      inverts = !inverts;
    } else if (!is_any(word, names("[", "[[", "]", "]]", "test"))) {
      values.push_back(variables.value(word));
    }
  }
  Truth result = Truth::maybe;
  if (values.size() == 3) result = compare(values[0], values[1], values[2]);
  if (values.size() == 2 && values[0] == "-z") result = matches(values[1], "");
  if (values.size() == 1 || (values.size() == 2 && values[0] == "-n")) {
    result = negated(matches(values.back(), ""));
  }
  return inverts ? negated(result) : result;
}

}  // namespace meshwright::shell
