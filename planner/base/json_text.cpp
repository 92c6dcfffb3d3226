#include "planner/base/json_text.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/limits.h"

namespace meshwright {

void require_shallow_json(const std::string& text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= limits::kJsonLevels; ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && (text[at] == '[' || text[at] == '{')) {
      ++depth;
    } else if (!in_string && (text[at] == ']' || text[at] == '}')) {
      --depth;
    }
  }
  // A script may have any brackets. Text that breaks off is parsed, and copied, up to there.
  // The parser skips a byte-order mark too.
  const size_t first = text.find_first_not_of(" \t\r\n\uFEFF");
  if (depth <= limits::kJsonLevels || (text[first] != '[' && text[first] != '{')) return;
  throw Failure(Diagnostic{
      .rule = "input.limit",
      .message = fmt::format("the file is nested too deeply: over {} levels", limits::kJsonLevels),
      .help = "look for unclosed brackets"});
}

void require_intact_report(const std::string& text) {
  using Json = nlohmann::json;
  require_shallow_json(text);
  using Event = Json::parse_event_t;
  Diagnostic fault{.rule = "input.syntax",
                   .message = "this saved report is not valid JSON",
                   .help = "undo the edit, or copy the file again if it was cut short"};
  bool is_report = false;
  // A report has these marks ahead of its figures. Nothing is kept, since the parser goes through
  // all that is kept at the end of each object.
  const auto watch = [&](int depth, Event event, const Json& parsed) {
    if (depth == 1 && parsed == (event == Event::key ? "ok" : "meshwright-run")) is_report = true;
    if (depth == 0 && event == Event::object_end) {
      fault.message = "this file goes on after its first report";
      fault.help = "save the report of a single file, and nothing else";
    }
    return depth == 0;
  };
  try {
    std::ignore = Json::parse(text, watch);
    return;
  } catch (const Json::parse_error& error) {
    const auto before = std::string_view(text).substr(0, error.byte - 1);
    fault.line = 1 + static_cast<int>(std::ranges::count(before, '\n'));
  } catch (const Json::out_of_range&) {
    fault.message = "this saved report has a number that is too large";
  }
  if (is_report) throw Failure(fault);
}

}  // namespace meshwright
