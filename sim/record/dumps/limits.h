#pragma once

#include <cstdint>
#include <string_view>

#include <fmt/format.h>

#include "planner/base/diagnostic.h"
#include "planner/base/quantity.h"

// Dumps past these limits are refused. docs/hang.md states them.
namespace meshwright::dumps {

inline constexpr int64_t kDumpBytes = int64_t{1} << 28;
inline constexpr int64_t kDumpValues = int64_t{1} << 24;
inline constexpr int64_t kDumpDepth = 64;
inline constexpr int64_t kReadsPerByte = 64;  ///< A pickle's shared values are read at each use.

// Of all dumps together.
inline constexpr int64_t kNameBytes = int64_t{1} << 28;
inline constexpr int64_t kKeptOps = int64_t{1} << 22;
inline constexpr int64_t kMembers = int64_t{1} << 24;  ///< Of all groups, and of all pending ops.

inline void require_within(int64_t count, int64_t limit, std::string_view what) {
  if (count <= limit) return;
  throw Failure(Diagnostic{.rule = "input.limit",
                           .message = fmt::format("more than {} {}", format_count(limit), what),
                           .help = "give the recorder's own dumps, or lower TORCH_FR_BUFFER_SIZE"});
}

}  // namespace meshwright::dumps
