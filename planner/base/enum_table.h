#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string_view>

namespace meshwright {

/// The enumerators' names in order, as plan files and reports spell them. Each enum that is
/// printed, parsed or used as an index specialises this beside its definition.
template <class Enum>
inline constexpr auto kNames = nullptr;

template <class Enum>
inline constexpr size_t kCount = kNames<Enum>.size();

template <class... Names>
constexpr std::array<std::string_view, sizeof...(Names)> names(Names... each) {
  return {each...};
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return kNames<Enum>[static_cast<size_t>(value)];
}

template <class Enum>
constexpr std::array<Enum, kCount<Enum>> every() {
  std::array<Enum, kCount<Enum>> values{};
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}

/// One `T` for each enumerator.
template <class Enum, class T>
struct EnumTable {
  std::array<T, kCount<Enum>> values{};

  T& operator[](Enum key) { return values[static_cast<size_t>(key)]; }
  const T& operator[](Enum key) const { return values[static_cast<size_t>(key)]; }
  auto operator<=>(const EnumTable&) const = default;
};

}  // namespace meshwright
