#pragma once

#include <cstdint>

#include "planner/base/enum_table.h"

namespace meshwright {

/// The collectives that nccl-tests and `calibrate` time. Every communication op is costed as one.
enum class CollectiveKind : uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all, send };
template <>
inline constexpr auto kNames<CollectiveKind> =
    names("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send");

}  // namespace meshwright
