#include "planner/lower/runtime_passes.h"

#include <algorithm>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/ir/op_table.h"
#include "planner/lower/block_table.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

BlockTable blocks_under(std::string_view runtime, std::string_view layout) {
  const Job job = job_from(tiny_plan(layout) + fmt::format("runtime: {{{}}}", runtime));
  return BlockTableMaker(job).block_table(job.layout);
}

/// The names of a body's GEMMs, communication and waits, in order.
std::string outline_of(const BlockTable& table, const BlockTable::BlockSlots& slots, Entry entry) {
  std::vector<std::string_view> kinds;
  for (const Op& op : table.blocks[slots.block]->bodies[entry]) {
    if (is_gemm(op.kind) || is_communication(op.kind) || op.kind == OpKind::wait) {
      kinds.push_back(name_of(op.kind));
    }
  }
  return fmt::to_string(fmt::join(kinds, " "));
}

std::string layer_under(std::string_view runtime, std::string_view layout, Entry entry) {
  const BlockTable table = blocks_under(runtime, layout);
  return outline_of(table, table.layers.begin()->second, entry);
}

TEST_CASE("fused projections leave a layer four GEMMs of seven") {
  CHECK(layer_under("", "", Entry::forward) == "linear linear linear linear linear linear linear");
  CHECK(layer_under("fused_projections: true", "", Entry::forward) ==
        "linear linear linear linear");
}

TEST_CASE("a column layer's backward collectives start before its GEMMs, if they overlap") {
  const auto backward = [](std::string_view overlaps) {
    return layer_under(fmt::format("fused_projections: true, regather_tp: true, {}", overlaps),
                       "tp: 2, tp_sequence_parallel: true", Entry::backward);
  };
  CHECK(
      backward("").ends_with("linear_grad all_gather wait linear_weight_grad reduce_scatter wait"));
  for (const char* key : {"overlap_tp_backward: true", "overlap_tp: true"}) {
    CHECK(backward(key).ends_with(
        "all_gather linear_grad wait reduce_scatter linear_weight_grad wait"));
  }
}

TEST_CASE("a scattered transfer sends a part, and its receiver gathers, in both directions") {
  const BlockTable table =
      blocks_under("scatter_pp: true", "pp: 2, tp: 2, tp_sequence_parallel: false");
  CHECK(outline_of(table, table.cuts.front().receive, Entry::forward) ==
        "receive wait all_gather wait");
  CHECK(outline_of(table, table.cuts.front().send, Entry::backward) ==
        "receive wait all_gather wait wait");
  const Block& output = *table.blocks[table.cuts.front().send.block];
  const Body& body = output.bodies[Entry::forward];
  const ValueId sent = std::ranges::find(body, OpKind::send, &Op::kind)->inputs[0];
  CHECK(2 * expected_bytes(output.values[sent]) ==
        expected_bytes(output.values[body.front().outputs[0]]));
}

TEST_CASE("every op that is lowered agrees with its entry in the op table") {
  const Job job = job_from(random_plan(GENERATE(range(0, 60))));
  Strings defects;
  for (const SharedBlock& block : BlockTableMaker(job).block_table(job.layout).blocks) {
    for (const Body& body : block->bodies.values) {
      for (const Op& op : body) {
        const std::string defect = defect_of(op, *block);
        if (!defect.empty()) defects.push_back(fmt::format("{}: {}", name_of(op.kind), defect));
      }
    }
  }
  CHECK(defects == Strings{});
}

TEST_CASE("an op that differs from its entry in the op table is told how") {
  const Block block{.values = {{{4, 1, 6}}, {{5, 6}}, {{4, 1, 5}}, {}}};
  CHECK(defect_of({OpKind::linear, {0, 1}, {2}}, block).empty());
  CHECK(defect_of({OpKind::linear, {0}, {2}}, block).starts_with("its operands are not those of"));
  CHECK(defect_of({OpKind::linear, {0, 1}, {0}}, block).starts_with("the shape of its result"));
  CHECK(defect_of({OpKind::linear, {0, 3}, {2}}, block).starts_with("its operands do not have"));
  CHECK(defect_of({OpKind::activate, {0}, {0}}, block).starts_with("its attributes"));
}

}  // namespace
}  // namespace meshwright
