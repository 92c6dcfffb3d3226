#pragma once

#include <nlohmann/json_fwd.hpp>

namespace meshwright {

/// A JSON Schema (draft 7) of the plan file, for editors. It takes every file that the reader
/// takes, and refuses unknown keys and values of the wrong kind. What depends on other keys is left
/// to the reader.
nlohmann::ordered_json plan_schema();

}  // namespace meshwright
