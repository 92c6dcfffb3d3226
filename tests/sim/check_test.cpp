#include "sim/check.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

Simulation agreeing(const Program& /*program*/, const Job& /*job*/) { return {}; }

Simulation disagreeing(const Program& /*program*/, const Job& /*job*/) {
  return {{.diagnostic = Diagnostic{.rule = "parity.mismatch"}}};
}

TEST_CASE("auto simulates up to 1,024 ranks, and on goes beyond") {
  const auto simulates = [](std::string_view layout, Numeric numeric) {
    const Plan plan = parse_plan(tiny_plan(layout, "", "global_batch: 2048"));
    return check(plan, numeric, agreeing).numeric.has_value();
  };
  CHECK(simulates("dp: 1024", Numeric::automatic));
  CHECK_FALSE(simulates("dp: 2048", Numeric::automatic));
  CHECK(simulates("dp: 2048", Numeric::on));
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
