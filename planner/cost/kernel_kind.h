#pragma once

#include <cstdint>

#include "planner/ir/op.h"

namespace meshwright {

/// What reports split compute into. Scans count as attention, and routing counts with the experts.
enum class KernelKind : uint8_t { attention, gemms, experts, other };
template <>
inline constexpr auto kNames<KernelKind> = names("attention", "gemms", "experts", "other");

using KernelSeconds = EnumTable<KernelKind, double>;

inline KernelKind kernel_kind_of(OpKind kind) {
  using enum OpKind;
  switch (kind) {
    case attention:
    case attention_grad:
    case merge:
    case delta_rule:
    case delta_rule_grad:
    case selective_scan:
    case selective_scan_grad: return KernelKind::attention;
    case grouped_linear:
    case grouped_linear_grad:
    case grouped_weight_grad:
    case choose:
    case route:
    case route_grad:
    case sort_routes:
    case own_routes:
    case regroup:
    case pick_rows:
    case add_rows: return KernelKind::experts;
    default: return is_gemm(kind) ? KernelKind::gemms : KernelKind::other;
  }
}

inline void add_kernels(const KernelSeconds& some, double times, KernelSeconds& all) {
  for (const KernelKind kind : every<KernelKind>()) all[kind] += times * some[kind];
}

}  // namespace meshwright
