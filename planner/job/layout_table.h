// The rows of layout_keys.h as values, and what goes through all of them.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "planner/job/layout.h"

namespace meshwright {

template <class T>
struct LayoutKey {
  std::string_view name;
  std::optional<T> PartialLayout::* written;
  T Layout::* value;
  KeyTraits traits;
};

#define MESHWRIGHT_ROW(name, Type, usual, ...) \
  LayoutKey<Type>{#name, &PartialLayout::name, &Layout::name, {__VA_ARGS__}},
inline constexpr std::tuple kLayoutKeys{MESHWRIGHT_LAYOUT_KEYS(MESHWRIGHT_ROW)};
#undef MESHWRIGHT_ROW

template <class Visit>
void for_each_layout_key(Visit visit) {
  std::apply([&](const auto&... key) { (visit(key), ...); }, kLayoutKeys);
}

bool applies(const KeyTraits& key, const Layout& layout, bool trains, bool has_experts);

/// References to a layout's values for the keys that affect `kPart`.
template <Affects kPart, size_t kFirst = 0>
auto keys_affecting(const Layout& layout) {
  if constexpr (kFirst == std::tuple_size_v<decltype(kLayoutKeys)>) {
    return std::tuple();
  } else if constexpr (constexpr auto kKey = std::get<kFirst>(kLayoutKeys);
                       kKey.traits.affects == kPart) {
    return std::tuple_cat(std::tie(layout.*kKey.value), keys_affecting<kPart, kFirst + 1>(layout));
  } else {
    return keys_affecting<kPart, kFirst + 1>(layout);
  }
}

/// All that the blocks which hold weights depend on. The order of the axes is no part of any block.
inline auto sharding_key(const Layout& layout) {
  const std::shared_ptr<const DeviceOrder>& device_order = layout.device_order;
  return std::tuple_cat(std::tie(layout.degrees), keys_affecting<Affects::sharding>(layout),
                        std::tie(layout.hsdp, layout.framework, device_order));
}

/// All that any block depends on, but for whether the schedule splits backward passes.
inline auto blocks_key(const Layout& layout) {
  return std::tuple_cat(keys_affecting<Affects::passes>(layout), std::tie(layout.recompute_modules),
                        sharding_key(layout));
}

/// A cache keeps its keys by value.
template <class... T>
std::tuple<std::remove_cvref_t<T>...> copy_of(const std::tuple<T...>& references);

using ShardingKey = decltype(copy_of(sharding_key(Layout{})));
using StagesKey = decltype(copy_of(keys_affecting<Affects::stages>(Layout{})));

}  // namespace meshwright
