#include "sim/check.h"

#include <catch2/catch_test_macros.hpp>
#include <fmt/format.h>

#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

Simulation agreeing(const Program& /*program*/, const Job& /*job*/) { return {}; }

Simulation disagreeing(const Program& /*program*/, const Job& /*job*/) {
  return {{.diagnostic = Diagnostic{.rule = "parity.mismatch"}}};
}

TEST_CASE("auto goes by what the simulation would take, and on goes beyond") {
  const auto simulates = [](std::string_view degrees, Numeric numeric) {
    const Plan plan = parse_plan(
        fmt::format("model: llama3-405b\nworkload: {{seq_len: 8192, global_batch: 2048}}\n"
                    "layout: {{pp: 16, {}}}",
                    degrees));
    return check(plan, numeric, agreeing).numeric.has_value();
  };
  // As many ranks, but a wide ring needs a long sequence.
  CHECK(simulates("dp: 64, ring: 2, tp: 8", Numeric::automatic));
  CHECK_FALSE(simulates("dp: 16, ring: 64", Numeric::automatic));
  CHECK(simulates("dp: 16, ring: 64", Numeric::on));
  CHECK_FALSE(simulates("dp: 2", Numeric::off));
}

TEST_CASE("the numeric pass runs after a static error, and both are reported") {
  const Plan plan = parse_plan(tiny_plan("dp: 2") + "cluster: {gpu: h100}");
  CHECK(rules_of(check(plan, Numeric::automatic, disagreeing).diagnostics) ==
        Strings{"mesh.world_size", "parity.mismatch"});
}

TEST_CASE("a job is simulated in fp32, and a large one as its twin") {
  const auto pass = [](std::string_view workload) {
    return check(parse_plan(tiny_plan("", "", workload)), Numeric::on, agreeing).numeric.value();
  };
  CHECK(pass("dtype: bf16").job.workload.dtype == DType::fp32);
  CHECK_FALSE(pass("seq_len: 256").is_twin);
  CHECK(pass("seq_len: 4096").is_twin);
  CHECK(pass("seq_len: 4096").job.workload.seq_len == 8);
}

}  // namespace
}  // namespace meshwright
