#pragma once

#include <string>

namespace meshwright {

/// Throws a `Failure` for JSON that is nested so deeply that copying it would overflow the stack.
void require_shallow_json(const std::string& text);

/// Throws a `Failure` for text that begins as one of our reports but is no JSON. YAML would take
/// much of such damage, and the report's keys would then be blamed as a plan's.
void require_intact_report(const std::string& text);

/// For a user's file. Text that is no JSON throws as `Json::parse` does, or else is `discarded`.
template <class Json>
Json parse_json(const std::string& text, bool allow_exceptions = true) {
  require_shallow_json(text);
  return Json::parse(text, nullptr, allow_exceptions);
}

}  // namespace meshwright
