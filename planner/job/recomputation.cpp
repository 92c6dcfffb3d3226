#include "planner/job/recomputation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "planner/base/field.h"
#include "planner/base/quantity.h"

namespace meshwright {

std::optional<Recomputation> read_recomputation(const Field& field) {
  if (!field.is_list()) {
    const auto index = field.choice(std::span(kNames<Recompute>).first(kCount<Recompute> - 1));
    if (!index) return std::nullopt;
    return Recomputation{static_cast<Recompute>(*index)};
  }
  Recomputation listed;
  for (const Field& item : field.list().value_or(std::vector<Field>{})) {
    const auto index = item.choice(kNames<RecomputeModule>);
    if (!index) continue;
    listed.mode = Recompute::modules;
    listed.modules[static_cast<RecomputeModule>(*index)] = true;
  }
  return listed;
}

RecomputeModules module_set(std::initializer_list<RecomputeModule> modules) {
  RecomputeModules set;
  for (const RecomputeModule each : modules) set[each] = true;
  return set;
}

std::vector<std::string_view> module_names(const RecomputeModules& modules) {
  std::vector<std::string_view> listed;
  for (const RecomputeModule each : every<RecomputeModule>()) {
    if (modules[each]) listed.push_back(name_of(each));
  }
  return listed;
}

LayerShare layer_share(int64_t some, int64_t all) {
  some = std::min(some, all);
  const int64_t common = std::gcd(some, all);
  return {static_cast<int32_t>(some / common), static_cast<int32_t>(all / common)};
}

std::optional<LayerShare> parse_layer_share(std::string_view text) {
  const size_t slash = text.find('/');
  const auto above = parse_number(text.substr(0, slash));
  const auto below = slash == std::string_view::npos ? 1.0 : parse_number(text.substr(slash + 1));
  if (!above || !below || *above < 0 || *below <= 0 || *above > *below) return std::nullopt;
  // The simplest fraction this near, so that 0.666666667 covers two layers of three. Fractions with
  // denominators up to `limits::kLayers` are further apart.
  constexpr double kNear = 1e-8;
  constexpr int64_t kFinest = 1'000'000;
  const double value = *above / *below;
  for (int64_t all = 1;; ++all) {
    const double some = value * static_cast<double>(all);
    if (all == kFinest || std::abs(some - std::round(some)) < kNear * static_cast<double>(all)) {
      return layer_share(std::llround(some), all);
    }
  }
}

std::string format_layer_share(LayerShare share) {
  return share.denominator == 1 ? fmt::to_string(share.numerator)
                                : fmt::format("{}/{}", share.numerator, share.denominator);
}

}  // namespace meshwright
