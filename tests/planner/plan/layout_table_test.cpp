// These name no key, so a new row of the table is held to them too.
#include "planner/job/layout_table.h"

#include <catch2/catch_test_macros.hpp>
#include <nlohmann/json.hpp>

#include "planner/lower/schedule.h"
#include "planner/plan/plan.h"
#include "planner/plan/schema.h"
#include "planner/plan/write_plan.h"

namespace meshwright {
namespace {

template <class T>
T another_value(const T& usual) {
  if constexpr (std::is_same_v<T, bool>) {
    return !usual;
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(usual == T{} ? 1 : 0);
  } else if constexpr (std::is_same_v<T, LayerShare>) {
    return {1, 3};
  } else if constexpr (std::is_same_v<T, OffloadShare>) {
    return {{1, 3}};
  } else if constexpr (std::is_same_v<T, ModuleNames>) {
    return {"experts"};
  } else if constexpr (std::is_same_v<T, LayerCounts>) {
    return {3, 5};
  } else {
    return usual + 1;
  }
}

template <class T>
Layout differing_in(const LayoutKey<T>& key) {
  Layout layout;
  layout.*key.value = another_value(layout.*key.value);
  return layout;
}

TEST_CASE("a row of the layout's table is written, read back and in the schema") {
  const auto schema = plan_schema()["properties"]["layout"]["properties"];
  for_each_layout_key([&](const auto& key) {
    CAPTURE(key.name);
    const Layout layout = differing_in(key);
    const auto keys = layout_keys(layout);
    const Plan read = parse_plan("layout: " + keys.dump());
    CHECK((read.layout.*key.written == layout.*key.value));
    CHECK(schema.contains(key.name));
  });
}

TEST_CASE("a row of the layout's table is in the keys of the caches that it affects") {
  const Layout usual;
  for_each_layout_key([&](const auto& key) {
    CAPTURE(key.name);
    const Layout other = differing_in(key);
    const Affects part = key.traits.affects;
    CHECK((sharding_key(other) != sharding_key(usual)) == (part == Affects::sharding));
    CHECK((blocks_key(other) != blocks_key(usual)) ==
          (part == Affects::sharding || part == Affects::passes));
    CHECK((keys_affecting<Affects::stages>(other) != keys_affecting<Affects::stages>(usual)) ==
          (part == Affects::stages));
    CHECK((pipeline_of(other, {}) != pipeline_of(usual, {})) == (part == Affects::calls));
  });
}

}  // namespace
}  // namespace meshwright
