#include "planner/base/json_text.h"

#include <fmt/format.h>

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

}  // namespace meshwright
