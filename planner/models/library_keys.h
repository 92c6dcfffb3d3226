#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "planner/models/family.h"

// The keys of a library's config.json.
namespace meshwright {

/// What a library calls one of a part's fields, whose type and limits it shares.
struct Spelling {
  std::string_view field;
  std::string_view key;
  std::string_view fallback;  ///< Read where `key` has no value.
};

void read_spelled(Section& config, std::span<const Spelling> spellings, Architecture& part);
nlohmann::ordered_json write_spelled(std::span<const Spelling> spellings, const Part& part);

/// Of a key's spellings, the first that has a value. The defaults use the last.
Field either(Section& config, std::string_view first, std::string_view second);
/// Reports a null.
int64_t size_of(const Field& field, int64_t most);
bool is_on(const Field& field);

/// For what has weights of its own, without which the count would be wrong.
void refuse_not_modelled(const Field& field, std::string_view what);
void warn_not_modelled(const Field& field, std::string_view value, std::string_view instead);

}  // namespace meshwright
