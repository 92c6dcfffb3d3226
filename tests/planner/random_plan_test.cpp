#include "tests/planner/random_plan.h"

#include <set>
#include <string_view>

#include <catch2/catch_test_macros.hpp>

#include "planner/models/family.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

// The shortest property test draws 60.
TEST_CASE("random plans have every family that can be lowered") {
  std::set<std::string_view> drawn;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Job job = job_from(random_plan(seed));
    for (const auto& part : job.model.parts) drawn.insert(part->family);
  }
  std::set<std::string_view> all;
  for (const auto& [name, family] : families()) all.insert(name);
  CHECK(drawn == all);
}

}  // namespace
}  // namespace meshwright
