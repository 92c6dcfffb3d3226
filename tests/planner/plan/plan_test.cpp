#include "planner/plan/plan.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <fmt/format.h>

#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "tests/planner/fixtures.h"
#include "tests/planner/random_plan.h"

namespace meshwright {
namespace {

/// Each fault of a plan as `rule:line`, whether reading finds it or resolving.
std::string faults_of(const std::string& text) {
  KeyLines lines;
  Diagnostics diagnostics = failure_of([&] {
    const Plan plan = parse_plan(text);
    lines = plan.lines;
    resolve_job(plan);
  });
  locate(diagnostics, lines);
  std::string faults;
  for (const Diagnostic& found : diagnostics) {
    CHECK_FALSE(found.message.empty());
    CHECK_FALSE(found.help.empty());
    faults += fmt::format("{}{}:{}", faults.empty() ? "" : " ", found.rule, found.line);
  }
  return faults;
}

TEST_CASE("a file must be one YAML mapping") {
  CHECK(faults_of("") == "input.empty:0");
  CHECK(faults_of("# only a comment\n") == "input.empty:0");
  CHECK(faults_of("- a\n- b\n") == "input.type:1");
  CHECK(faults_of("version: 1\nlayout: {tp: 2]\n") == "input.syntax:2");
  CHECK(faults_of("version: 1\n---\nversion: 1\n") == "input.syntax:3");
  CHECK(faults_of(",") == "input.syntax:1");
  CHECK(faults_of("layout: " + std::string(5000, '[')) == "input.limit:1");
}

TEST_CASE("a key or value that cannot be used is refused on its line") {
  CHECK(faults_of("version: 2\nkey_of_version_2: 1") == "input.version:1");
  CHECK(faults_of("version: 1\nlayuot: {}") == "input.unknown_key:2");
  CHECK(faults_of("layout: 4") == "input.type:1");
  CHECK(faults_of("layout:\n  tp: 2\n  tp: 4") == "input.duplicate_key:3");
  CHECK(faults_of("layout:\n  tp: two") == "input.type:2");
  CHECK(faults_of("layout:\n  tp: 1.5") == "input.type:2");
  CHECK(faults_of("layout:\n  tp: 0") == "input.range:2");
  CHECK(faults_of("layout:\n  zero: 4") == "input.range:2");
  CHECK(faults_of("layout:\n  schedule: 2f2b") == "input.value:2");
  CHECK(faults_of("layout:\n  order: tp") == "input.type:2");
  CHECK(faults_of("layout:\n  order:\n  - dp\n  - dp_shard") == "input.value:4");
  CHECK(faults_of("layout:\n  tp_sequence_parallel: maybe") == "input.type:2");
  CHECK(faults_of("workload:\n  extra_memory: 4") == "input.type:2");
  CHECK(faults_of("workload:\n  clip_norm: -1") == "input.range:2");
}

TEST_CASE("a model and a cluster must be consistent") {
  CHECK(faults_of("model: llama3-9b") == "input.value:1");
  CHECK(faults_of("model: absent/config.json") == "input.file:1");
  CHECK(faults_of("model: {from: llama3-8b, kv_heads: 5}") == "input.value:1");
  CHECK(faults_of("model: {from: llama3-8b, head_dim: 3}") == "input.value:1");
  CHECK(faults_of(tiny_plan("", "hidden: 18")) == "input.value:1");
  CHECK(faults_of("cluster: {nodes: 2}") == "input.missing_key:1");
  CHECK(faults_of("cluster:\n  gpu: h100\n  nvlink_domain: 3") == "input.value:3");
  CHECK(faults_of("cluster:\n  gpu: l4\n  nvlink_domain: 8") == "input.value:3");
  CHECK(faults_of("cluster:\n  gpu: h100\n  oversubscription: 2") == "input.missing_key:3");
  CHECK(faults_of("cluster:\n  gpu: h100\n  nodes: 1000000") == "input.limit:3");
}

TEST_CASE("a layout must divide the cluster, the model and the batch") {
  CHECK(faults_of(tiny_plan("tp: 4") + "cluster: {gpu: h100}") == "mesh.world_size:3");
  CHECK(faults_of(tiny_plan("dp: 4, dp_shard: 3")) == "mesh.total:3");
  CHECK(faults_of(tiny_plan("pp: 2, tp: 2, order: [tp]")) == "mesh.order:3");
  CHECK(faults_of(tiny_plan("tp: 8")) == "shape.heads:3");
  CHECK(faults_of(tiny_plan("tp: 2", "hidden: 12, heads: 6, kv_heads: 3")) == "shape.kv_heads:3");
  CHECK(faults_of(tiny_plan("tp: 2", "ffn: 25")) == "shape.ffn:3");
  CHECK(faults_of(tiny_plan("tp: 4", "vocab: 3")) == "shape.vocab:3");
  CHECK(faults_of(tiny_plan("tp: 2, ulysses: 4")) == "shape.ulysses_heads:3");
  CHECK(faults_of(tiny_plan("tp: 2", "", "seq_len: 7")) == "shape.tokens:2");
  CHECK(faults_of(tiny_plan("tp: 2, tp_sequence_parallel: false", "", "seq_len: 7")).empty());
  CHECK(faults_of(tiny_plan("pp: 5")) == "shape.stages:3");
  CHECK(faults_of(tiny_plan("pp: 2, stage_layers: [1, 2]")) == "shape.stage_layers:3");
  CHECK(faults_of(tiny_plan("pp: 2, stage_layers: [4]")) == "shape.stage_layers:3");
  CHECK(faults_of(tiny_plan("dp: 3")) == "data.batch:2");
  CHECK(faults_of(tiny_plan("dp: 2, num_micro_batches: 8")) == "data.batch:3");
  CHECK(faults_of(tiny_plan("dp: 1048576, tp: 2")) == "input.limit:3");
  CHECK(faults_of("model: llama3-8b\nworkload: {seq_len: 8}") == "input.missing_key:2");
}

TEST_CASE("all faults of a file are reported together") {
  CHECK(faults_of("layout:\n  tp: 0\n  pq: 2\nmodel: llama") ==
        "input.range:2 input.unknown_key:3 input.value:4");
  CHECK(faults_of(tiny_plan("dp: 3, pp: 5")) == "data.batch:2 shape.stages:3");
}

TEST_CASE("a total goes to the factor that is not written") {
  CHECK(tiny_job("dp: 4").layout.degrees[Axis::dp_shard] == 4);
  CHECK(tiny_job("dp: 8, dp_shard: 2").layout.degrees[Axis::dp_replicate] == 4);
  CHECK(tiny_job("dp: 8, dp_replicate: 2").layout.degrees[Axis::dp_shard] == 4);
  CHECK(tiny_job("sp: 2").layout.degrees[Axis::ulysses] == 2);
}

TEST_CASE("a layout's defaults follow from what is written") {
  CHECK(tiny_job("dp: 2").layout.zero == 0);
  CHECK(tiny_job("dp_shard: 2").layout.zero == 3);
  CHECK(tiny_job("dp_shard: 2, zero: 1").layout.zero == 1);
  CHECK(tiny_job("dp: 2, micro_batch_size: 2").layout.num_micro_batches == 2);
  CHECK(tiny_job("pp: 3").layout.stage_layers == std::vector<int64_t>{1, 2, 1});
}

TEST_CASE("network is the bandwidth of a whole node") {
  CHECK(cluster_from("gpu: h100, network: 800Gb/s").node_bandwidth() == 100e9);
  CHECK(cluster_from("gpu: h100, network: {nics: 2, each: 400Gb/s}").node_bandwidth() == 100e9);
}

TEST_CASE("a written plan reads back as the same layout") {
  const auto seed = GENERATE(range(0, 30));
  const Plan plan = parse_plan(random_plan(seed));
  const Layout layout = resolve_job(plan).layout;
  const std::string written = complete_plan_text(plan, layout);
  CAPTURE(seed, plan.text, written);
  CHECK(job_from(written).layout == layout);
}

}  // namespace
}  // namespace meshwright
