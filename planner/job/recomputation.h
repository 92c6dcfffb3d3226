#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/base/enum_table.h"

namespace meshwright {

/// `modules` is no name that a file can use: it lists them instead.
enum class Recompute : uint8_t { none, selective, full, per_op, modules };
template <>
inline constexpr auto kNames<Recompute> = names("none", "selective", "full", "per_op", "modules");

/// The parts of a layer that `recompute` can list. `mlp` and `mlp_activation` are of dense MLPs.
enum class RecomputeModule : uint8_t {
  core_attention,
  attention,
  mlp,
  mlp_activation,
  norms,
  moe,
  moe_activation,
  mla_up,
  moe_up,  ///< The routed experts' gate and up projections.
};
template <>
inline constexpr auto kNames<RecomputeModule> =
    names("core_attention", "attention", "mlp", "mlp_activation", "norms", "moe", "moe_activation",
          "mla_up", "moe_up");

using RecomputeModules = EnumTable<RecomputeModule, bool>;

RecomputeModules module_set(std::initializer_list<RecomputeModule> modules);
std::vector<std::string_view> module_names(const RecomputeModules& modules);

/// What a layer runs again in its backward pass.
struct Recomputation {
  Recompute mode = Recompute::none;
  RecomputeModules modules;  ///< Some if the mode is `modules`, and otherwise none.
  /// A norm that feeds a column-parallel linear is part of that layer, and not of `norms`.
  bool fused_norms = false;
  auto operator<=>(const Recomputation&) const = default;
};

class Field;

/// A mode, or a list of modules. An empty list is `none`.
std::optional<Recomputation> read_recomputation(const Field& field);

/// A fraction from 0 to 1, in lowest terms.
struct LayerShare {
  int32_t numerator = 1;
  int32_t denominator = 1;

  [[nodiscard]] bool is_all() const { return numerator == denominator; }
  auto operator<=>(const LayerShare&) const = default;
};

/// `some` of `all` layers, or all of them if `some` is more. `all` is 1 or more.
LayerShare layer_share(int64_t some, int64_t all);

/// From `0.5` or `1/3`. Nothing for any other text, or a value outside 0 to 1.
std::optional<LayerShare> parse_layer_share(std::string_view text);

/// `1/3`, or `1`.
std::string format_layer_share(LayerShare share);

/// How many of a chunk's first layers the share covers. It rounds up.
constexpr int64_t layers_covered(LayerShare share, int64_t chunk_layers) {
  return (chunk_layers * share.numerator + share.denominator - 1) / share.denominator;
}

}  // namespace meshwright
