// `verify` and `cost` of programs that no job was lowered into.

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <fmt/format.h>

#include "planner/cost/cost.h"
#include "planner/ir/rank_classes.h"
#include "planner/ir/text.h"
#include "planner/lower/lower.h"
#include "sim/rules/rules.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

/// Each role has a small value `%a` and a large one `%b`, and then runs its ops.
Program with_roles(std::string_view head,
                   const std::vector<std::pair<std::string_view, std::string>>& roles) {
  std::string text = fmt::format("program {}\n", head);
  for (const auto& [ranks, ops] : roles) {
    text += fmt::format("role [{}] {{ %a: fp32[1024] = fill  %b: fp32[4096, 4096] = fill  {} }}\n",
                        ranks, ops);
  }
  return parse_program(text);
}

std::string summed(std::string_view value, std::string_view group = "world") {
  return fmt::format("all_reduce[%{0}] {{group = {1}}} wait(%{0}) ", value, group);
}

Diagnostic only_fault(const Program& program) {
  const Diagnostics faults = verify(program);
  REQUIRE(faults.size() == 1);
  return faults[0];
}

ProgramCost on_h100(const Program& program) { return cost(program, cluster_from("gpu: h100")); }

TEST_CASE("any program: swapped all-reduces are a mismatch, and once mended are costed") {
  const std::string in_order = summed("a") + summed("b");
  const Diagnostic fault =
      only_fault(with_roles("ranks 2", {{"0", in_order}, {"1", summed("b") + summed("a")}}));
  CHECK(fault.rule == "schedule.mismatch");
  CHECK(fault.message ==
        "rank 0's all_reduce over world (op 3) of fp32 [1024] meets "
        "rank 1's all_reduce over world (op 3) of fp32 [4096, 4096]");

  const Program mended = with_roles("ranks 2", {{"0", in_order}, {"1", in_order}});
  CHECK(verify(mended).empty());
  const ProgramCost step = on_h100(mended);
  constexpr double kBytes = 4 * (1024 + 4096 * 4096);
  CHECK(total(step.ranks.at(1).peak) == kBytes);
  CHECK(step.ranks.at(1).traffic.at(0).bytes == kBytes);
  CHECK(step.seconds > kBytes / 450e9);
  CHECK(step.seconds ==
        Catch::Approx(on_h100(with_roles("ranks 2", {{"0, 1", in_order}})).seconds));
}

TEST_CASE("any program: two groups in opposite orders deadlock, unless neither blocks") {
  const std::string_view head = "ranks 2 group x = 2:1 group y = 2:1";
  const std::string first = summed("a", "x") + summed("b", "y");
  const Diagnostic fault =
      only_fault(with_roles(head, {{"0", first}, {"1", summed("b", "y") + summed("a", "x")}}));
  CHECK(fault.message ==
        "deadlock: rank 0 waits for rank 1 in all_reduce over x (op 3); "
        "rank 1 waits for rank 0 in all_reduce over y (op 3)");
  const std::string started = "all_reduce[%b] {group = y} " + summed("a", "x") + "wait(%b)";
  CHECK(verify(with_roles(head, {{"0", first}, {"1", started}})).empty());
}

TEST_CASE("any program: a fault is found in a group that its role's first rank is not in") {
  const Program program =
      with_roles("ranks 8 group tp = 2:1", {{"0..6", summed("a", "tp")}, {"7", summed("b", "tp")}});
  CHECK(only_fault(program).ranks == std::vector<Rank>{6, 7});
  CHECK(RankClasses(program).size() == 3);
}

TEST_CASE("any program: a listed group may leave out only ranks that do not use it") {
  const std::string_view head = "ranks 16 group ends = [0, 15]";
  const Program program = with_roles(head, {{"0, 15", summed("b", "ends")}, {"1..14", ""}});
  CHECK(verify(program).empty());
  CHECK(on_h100(program).ranks.at(0).traffic.at(0).farthest == Medium::network);
  CHECK(only_fault(with_roles(head, {{"0..15", summed("b", "ends")}})).rule == "mesh.peer");
}

TEST_CASE("any program: a slow rank holds up a collective, and a receive") {
  const std::string slow = "opaque {name = \"conv3d\", flops = 1e15} ";
  const auto waited = [](const std::string& first, const std::string& last) {
    const Program program = with_roles("ranks 3", {{"0", first}, {"1", ""}, {"2", last}});
    return on_h100(program).ranks.at(2).exposed.at(Group::world);
  };
  const std::string send = "send(%a) {hop = 2, group = world} wait(%a)";
  const std::string receive = "%c: fp32[1024] = receive {hop = -2, group = world} wait(%c)";
  CHECK(waited(send, receive) < 1e-3);
  CHECK(waited(slow + send, receive) > 1);

  const ProgramCost step =
      on_h100(with_roles("ranks 2", {{"0", summed("a")}, {"1", slow + summed("a")}}));
  CHECK(step.ranks.at(0).exposed.at(Group::world) > 1);
  CHECK(step.ranks.at(1).exposed.at(Group::world) < 1e-3);
}

TEST_CASE("any program: the stages of a million ranks are its classes") {
  const Program program =
      lower(job_from("model: llama3-8b\nworkload: {seq_len: 4096, global_batch: 131072}\n"
                     "layout: {pp: 4, dp: 32768, tp: 8, zero: 1}"));
  CHECK(RankClasses(program).size() == 4);
  CHECK(verify(program).empty());
}

}  // namespace
}  // namespace meshwright
