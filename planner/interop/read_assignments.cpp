#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/expression.h"
#include "planner/base/limits.h"
#include "planner/interop/python_syntax.h"
#include "planner/interop/settings.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kNoValue = std::string_view::npos;
constexpr int kDeepestCall = 6;

/// The literals of Python are those of YAML, near enough.
std::optional<Json> literal(std::string_view text) {
  try {
    // YAML would take a list of calls for a list of words.
    if (text.starts_with('[') && text.find('(') != kNoValue) return std::nullopt;
    if (text.find_first_of("\"'[") == 0) {
      return value_of(parse_document(fmt::format("{{value: {}}}", text))["value"]);
    }
    if (Json value = typed(text); !value.is_string() || text == "None") return value;
    return Json(evaluate(parse_expression(text, {}), {}));
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

size_t path_length(std::string_view text) {
  size_t length = shell::name_length(text);
  while (length > 0 && text.substr(length).starts_with('.')) {
    length += 1 + shell::name_length(text.substr(length + 1));
  }
  return length;
}

}  // namespace

Source read_assignments(const std::string& text) {
  const std::string code = python::without_comments(text);
  Source source;
  std::vector<std::pair<size_t, std::string>>
      sections;  // Open calls: where each ends, and its path.
  int line = 1;
  int64_t scanned = 0;
  for (size_t at = 0; at < code.size();) {
    const std::string_view rest = std::string_view(code).substr(at);
    const size_t length = path_length(rest);
    const size_t sign = length > 0 ? rest.find_first_not_of(" \t", length) : kNoValue;
    size_t used = std::max<size_t>(length, 1);
    while (!sections.empty() && sections.back().first <= at) sections.pop_back();
    if (rest[0] == '"' || rest[0] == '\'') {
      used = std::min(rest.find_first_of(std::string{rest[0], '\n'}, 1), rest.size() - 1) + 1;
    } else if (sign != kNoValue && rest[sign] == '=' && !rest.substr(sign).starts_with("==")) {
      const std::string_view path = rest.substr(0, length);
      const std::string_view written = value_at(rest.substr(sign + 1));
      // Brackets nest, and the text of each is looked at again.
      scanned += std::ssize(written);
      if (scanned > limits::kExpandedBytes) {
        throw Failure(Diagnostic{.rule = "input.limit",
                                 .message = "this file's brackets are nested too deeply",
                                 .help = "look for one that is never closed",
                                 .line = line});
      }
      const auto value = literal(written);
      const size_t name = path.rfind('.') + 1;
      const std::string outer = sections.empty() ? "" : sections.back().second;
      // A call with arguments is a section, whose keys follow.
      const size_t call = written.find_first_of("(\n");
      if (value || written.find('=', call) == kNoValue) {
        source.settings.push_back({std::string(path.substr(name)),
                                   value.value_or(written.substr(0, call)), line, value.has_value(),
                                   Setting::leaf, outer + std::string(path.substr(0, name))});
      } else if (std::ssize(sections) < kDeepestCall) {
        sections.emplace_back(written.data() + written.size() - code.data(),
                              fmt::format("{}{}.", outer, path));
      }
      if (value) used = written.data() + written.size() - rest.data();
    }
    line += static_cast<int>(std::ranges::count(rest.substr(0, used), '\n'));
    at += used;
  }
  return source;
}

}  // namespace meshwright::interop
