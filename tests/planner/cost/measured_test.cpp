#include "planner/cost/measured.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "planner/cost/collective_call.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Catch::Approx;

TEST_CASE("a curve is flat below its timings, straight between, and at full bandwidth above") {
  const std::vector<SizeTiming> timings{{1600, 8}, {100, 2}};
  CHECK(seconds_at(timings, 1) == 2);
  CHECK(seconds_at(timings, 400).value() == Approx(4));
  CHECK(seconds_at(timings, 3200) == 16);
  CHECK_FALSE(seconds_at({}, 1));
}

TEST_CASE("a GEMM runs at the rate of the measured shapes near it") {
  const Profile profile{.gemm = {{10, 10, 10, 1}, {1000, 1000, 1000, 1e4}}};
  CHECK(gemm_seconds(profile.gemm, 1000, 1000, 1000).value() == Approx(1e4));
  CHECK(gemm_seconds(profile.gemm, 2000, 1000, 1000).value() == Approx(2e4).epsilon(0.01));
  CHECK(gemm_seconds(profile.gemm, 100, 100, 100).value() == Approx(100));
  CHECK(gemm_seconds(profile.gemm, 1, 1, 1) == 1);
}

TEST_CASE("a measured collective corrects those on its kind of link, and no others") {
  const Cluster plain = cluster_from("gpu: h100, nodes: 2");
  Cluster profiled = plain;
  const Grouping node = Mesh(llama_8b_job("tp: 8").layout)[Group::tp];
  profiled.gpu.profile = std::make_shared<const Profile>(
      Profile{.world_size = 8,
              .collectives = {{CollectiveKind::all_gather, "tp", node, {{1 << 20, 0.5}}}}});
  const auto seconds = [](const Cluster& cluster, std::string_view layout, OpKind op, Group group) {
    Network network(cluster);
    return call_seconds({op, group, 0, 1 << 20}, Mesh(llama_8b_job(layout).layout), network);
  };
  const auto ratio = [&](std::string_view layout, OpKind op, Group group) {
    return seconds(profiled, layout, op, group) / seconds(plain, layout, op, group);
  };
  CHECK(seconds(profiled, "dp: 2, tp: 8", OpKind::all_gather, Group::tp) == Approx(0.5));
  CHECK(ratio("dp: 4, tp: 4", OpKind::all_gather, Group::tp) ==
        Approx(ratio("dp: 2, tp: 8", OpKind::all_gather, Group::tp)));
  CHECK(ratio("dp: 2, tp: 8", OpKind::all_reduce, Group::tp) ==
        Approx(ratio("dp: 2, tp: 8", OpKind::all_gather, Group::tp)));
  CHECK(ratio("dp: 2, tp: 8", OpKind::all_gather, Group::dp) == 1);
}

}  // namespace
}  // namespace meshwright
