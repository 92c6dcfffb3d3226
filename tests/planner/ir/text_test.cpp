#include "planner/ir/text.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "planner/cost/cost.h"
#include "planner/lower/lower.h"
#include "sim/rules/rules.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

TEST_CASE("text: a random job's program reads back with the same text and the same cost") {
  const auto seed = GENERATE(range(0, 60));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  const Program lowered = lower(job_from(plan));
  const std::string text = print_program(lowered);
  const Program parsed = parse_program(text);
  CHECK((print_program(parsed) == text));
  CHECK(rules_of(verify(parsed)) == Strings{});

  const Cluster cluster = cluster_from("gpu: h100, gpus_per_node: 4");
  const ProgramCost before = cost(lowered, cluster);
  const ProgramCost after = cost(parsed, cluster);
  CHECK(after.seconds == before.seconds);
  REQUIRE(after.ranks.size() == before.ranks.size());
  for (size_t i = 0; i < before.ranks.size(); ++i) {
    CHECK(after.ranks[i].peak.values == before.ranks[i].peak.values);
    CHECK(after.ranks[i].exposed == before.ranks[i].exposed);
  }
}

TEST_CASE("text: a program written by hand prints in the same syntax") {
  const std::string text = R"(program ranks 6
group some = [0..2] [5, 4, 3]

role [0, 1, 3..5] {
  %1: fp32[] {use = gradients}
  %0: bf16[0.25 of 64, some(1, 2, 2)] = opaque[%1] {name = "a \"b\"", flops = 1000}
  all_reduce[%1] {group = some, members = 3} on replica
}

role [2] {
}
)";
  CHECK(print_program(parse_program(text)) == text);
}

TEST_CASE("text: a fault is refused with its line") {
  const auto [line, words] = GENERATE(table<std::string, std::string>({
      {"rôle [0] {}", "is not a statement"},
      {"group dp = 3:1", "do not divide 4 ranks"},
      {"group dp = 2:1 * 2:1", "do not divide 4 ranks"},
      {"group dp = [0, 1] [1, 2]", "1 is listed twice"},
      {"group dp = [0, 1] [2]", "differ in length"},
      {"group world = 2:1", "already"},
      {"role [0..4] {}", "out of range"},
      {"role [0..2] {}", "member 3 of world has no role"},
      {"role [0..3] runs main []", "there is no code `main`"},
      {"role [0..3] {", "the end of the text"},
      {"role [0..3] { wait(%x) }", "`%x` is not declared"},
      {"role [0..3] { %x: fp32[] %x: fp32[] }", "is taken"},
      {"role [0..3] { %99999999: fp32[] }", "at most"},
      {"role [0..3] { %x: fp32[world(1, 2)] }", "do not give each rank one"},
      {"role [0..3] { %x: fp32[] = al_reduce }", "is not an op"},
      {"role [0..3] { %x: fp32[] all_reduce[%x] {group = dp} }", "there is no group `dp`"},
      {"role [0..3] { %x: fp32[] all_reduce[%x] {grop = world} }", "is not a field"},
      {"role [0..3] { all_reduce }", "malformed"},
      {"role [0..3] { %x: fp32[] %y: fp32[] = all_gather(%x) }", "lacks the dimension"},
      {"role [0..3] { %x: fp32[] %y: fp32[] = linear(%x) }", "malformed"},
      {"role [0..3] { %x: fp32[] {scope = linked} }", "links"},
      {"role [0..3] { opaque {flops = -1} }", "negative"},
      {"role [0..3] { opaque {name = \"a} }", "no closing quote"},
  }));
  CAPTURE(line);
  const std::string text = "program ranks 4\n# A comment.\n" + line + "\n";
  const Diagnostics faults = failure_of([&] { parse_program(text); });
  REQUIRE(faults.size() == 1);
  CHECK(faults[0].line == 3);
  CHECK_THAT(faults[0].message, Catch::Matchers::ContainsSubstring(words));
}

}  // namespace
}  // namespace meshwright
