#include "sim/rules/rules.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "planner/lower/lower.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"
#include "tests/sim/damage.h"

namespace meshwright {
namespace {

using Catch::Matchers::ContainsSubstring;
using Ranks = std::vector<Rank>;

/// The one fault of a program.
Diagnostic fault_of(const Program& program) {
  const Diagnostics faults = verify(program);
  REQUIRE(faults.size() == 1);
  return faults.front();
}

TEST_CASE("random valid layouts pass the static rules") {
  const auto seed = GENERATE(range(0, 200));
  const std::string plan = random_plan(seed);
  CAPTURE(seed, plan);
  CHECK(rules_of(verify(lower(job_from(plan)))) == Strings{});
}

TEST_CASE("a collective over a group of another size is caught") {
  Program program = lower(tiny_job("dp: 4, tp: 2"));
  edit_ops(program.roles[0], Entry::reduce, OpKind::all_reduce,
           [](Op& op, Block&) { std::get<Collective>(op.attributes).group = Group::tp; });
  CHECK(verify(program).at(0).rule == "mesh.group_size");
}

TEST_CASE("a collective whose members bring different sizes is caught") {
  Program program = lower(tiny_job("dp: 2, tp: 2", "vocab: 33"));
  edit_ops(program.roles[0], Entry::reduce, OpKind::all_reduce,
           [](Op& op, Block&) { std::get<Collective>(op.attributes).group = Group::tp; });
  const Diagnostic fault = verify(program).at(0);
  CHECK(fault.rule == "shape.collective");
  CHECK(fault.ranks == Ranks{0, 1});
}

TEST_CASE("a collective that cannot give its result's shape is caught") {
  Program program = lower(tiny_job("tp: 2"));
  edit_ops(program.roles[0], Entry::forward, OpKind::reduce_scatter,
           [](Op& op, Block&) { op.kind = OpKind::all_reduce; });
  CHECK(verify(program).at(0).rule == "shape.collective");
}

TEST_CASE("a send past the last stage is caught") {
  Program program = lower(tiny_job("pp: 2"));
  edit_ops(program.roles[0], Entry::forward, OpKind::send,
           [](Op& op, Block&) { std::get<Transfer>(op.attributes).hop = 2; });
  CHECK(fault_of(program).rule == "mesh.peer");
}

TEST_CASE("sends that block deadlock under 1f1b, though not under gpipe") {
  const auto blocking = [](std::string_view layout) {
    Program program = lower(tiny_job(layout));
    for (const Entry entry : {Entry::forward, Entry::backward}) {
      const int stage = entry == Entry::forward ? 0 : 1;
      edit_blocks_with(program.roles[stage], entry, OpKind::send, [&](Block& block) {
        Body& body = block.bodies[entry];
        body.push_back(wait_for(*std::ranges::find(body, OpKind::send, &Op::kind)));
      });
    }
    return program;
  };
  const Diagnostic fault = fault_of(blocking("pp: 2, tp: 2, schedule: 1f1b"));
  CHECK(fault.rule == "schedule.deadlock");
  CHECK(fault.ranks == Ranks{0, 2});
  CHECK_THAT(fault.message, ContainsSubstring("rank 0 waits for rank 2 in send"));
  CHECK_THAT(fault.message, ContainsSubstring("rank 2 waits for rank 0 in send"));
  CHECK(verify(blocking("pp: 2, tp: 2, schedule: gpipe")).empty());
}

TEST_CASE("a deadlock names its cycle, not the stages that queue behind it") {
  Program program = lower(tiny_job("pp: 3"));
  program.roles[2].schedule = lower(tiny_job("pp: 3, schedule: gpipe")).roles[2].schedule;
  const Diagnostic fault = fault_of(program);
  CHECK(fault.rule == "schedule.deadlock");
  CHECK(fault.ranks == Ranks{1, 2});
}

TEST_CASE("a collective that one stage skips deadlocks the other") {
  Program program = lower(tiny_job("pp: 2", "", "clip_norm: 1"));
  drop_ops(program.roles[1], Entry::settle, OpKind::all_reduce);
  const Diagnostic fault = fault_of(program);
  CHECK(fault.rule == "schedule.deadlock");
  CHECK_THAT(fault.message, ContainsSubstring("rank 1 has finished"));
}

TEST_CASE("a receive for another chunk than was sent is caught") {
  Program program = lower(tiny_job("pp: 2, virtual_stages: 2"));
  std::vector<Call>& calls = program.roles[1].schedule;
  std::iter_swap(std::ranges::find(calls, Call{Phase::first_forward, 0}),
                 std::ranges::find(calls, Call{Phase::first_forward, 1}));
  CHECK(fault_of(program).rule == "schedule.mismatch");
}

TEST_CASE("a receive that differs from its send is caught") {
  Program program = lower(tiny_job("pp: 2, schedule: gpipe"));
  Role& receiver = program.roles[1];
  SECTION("in type") {
    edit_ops(receiver, Entry::forward, OpKind::receive,
             [](Op& op, Block& block) { block.values[op.outputs[0]].dtype = DType::bf16; });
  }
  SECTION("in shape") {
    edit_ops(receiver, Entry::forward, OpKind::receive,
             [](Op& op, Block& block) { block.values[op.outputs[0]].shape[0] = 4; });
  }
  SECTION("in micro-batch") { std::swap(receiver.schedule[2], receiver.schedule[3]); }
  const Diagnostic fault = fault_of(program);
  CHECK(fault.rule == "schedule.mismatch");
  CHECK(fault.ranks == Ranks{0, 1});
}

TEST_CASE("stages that start different collectives are caught") {
  Program program = lower(tiny_job("pp: 2", "", "clip_norm: 1"));
  for (Role& role : program.roles) {
    // Each is sound alone; only the pairing is wrong.
    const bool gathers = &role == &program.roles.back();
    edit_ops(role, Entry::settle, OpKind::all_reduce, [&](Op& op, Block& block) {
      op.kind = gathers ? OpKind::all_gather : OpKind::all_reduce;
      op.inputs = {block.add({{gathers ? 1 : 2}})};
      op.outputs = {block.add({{2}})};
      op.updates.clear();
    });
  }
  CHECK(fault_of(program).rule == "schedule.mismatch");
}

TEST_CASE("a layout that does not fit names its fullest rank") {
  const auto faults = [](std::string_view layout) {
    Diagnostics diagnostics;
    check_memory(llama_8b_job(layout), cluster_from("gpu: h100"), diagnostics);
    return diagnostics;
  };
  CHECK(faults("pp: 2, tp: 4").empty());
  const Diagnostics lopsided = faults("pp: 2, dp: 4, stage_layers: [1, 31]");
  REQUIRE(rules_of(lopsided) == Strings{"memory.does_not_fit"});
  CHECK(lopsided.front().ranks == Ranks{4});
}

TEST_CASE("tp outside an NVLink domain is a warning") {
  const auto faults = [](std::string_view layout, std::string_view cluster) {
    Diagnostics diagnostics;
    check_placement(llama_8b_job(layout).layout, cluster_from(cluster), diagnostics);
    return diagnostics;
  };
  CHECK(faults("dp: 2, tp: 8", "gpu: h100, nodes: 2").empty());
  CHECK(faults("tp: 16", "gpu: h100, nodes: 2, nvlink_domain: 16").empty());
  const Diagnostics across = faults("dp: 2, tp: 8, order: [tp, dp]", "gpu: h100, nodes: 2");
  CHECK(rules_of(across) == Strings{"placement.tp_spans_nodes"});
  CHECK_FALSE(has_errors(across));
}

}  // namespace
}  // namespace meshwright
