#include "planner/cost/collectives.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Catch::Approx;

double microseconds(std::string_view cluster, OpKind op, int64_t ranks, double mebibytes) {
  Network network(cluster_from(cluster));
  return 1e6 * collective_seconds({op, Group::dp, 0, mebibytes * 0x1p20}, {{{ranks, 1}}}, network);
}

Approx near(double measured) { return Approx(measured).epsilon(0.18); }

// NVIDIA's measurements, from ai-dynamo/aiconfigurator (Apache-2.0).
TEST_CASE("collectives in a node take as long as NVIDIA measured") {
  CHECK(microseconds("gpu: a100-80gb", OpKind::all_reduce, 8, 64) == near(595));
  CHECK(microseconds("gpu: a100-80gb", OpKind::all_gather, 2, 512) == near(1790));
  CHECK(microseconds("gpu: h100", OpKind::all_gather, 8, 32) == near(125));
  CHECK(microseconds("gpu: h100", OpKind::reduce_scatter, 4, 128) == near(355));
  CHECK(microseconds("gpu: h100", OpKind::all_to_all, 8, 32) == near(125));
  CHECK(microseconds("gpu: h100", OpKind::all_reduce, 8, 512) == near(2111));
  CHECK(microseconds("gpu: b200", OpKind::all_reduce, 8, 512) == near(1335));
}

// From aws-samples/awsome-distributed-training (MIT-0).
TEST_CASE("an all-reduce between two nodes crosses the network once") {
  CHECK(microseconds("gpu: a100-80gb, nodes: 2, network: 400Gb/s", OpKind::all_reduce, 16, 1024) ==
        near(26217));
  CHECK(microseconds("gpu: h100, nodes: 2", OpKind::all_reduce, 16, 1024) == near(4608));
}

TEST_CASE("on many nodes a small all-reduce takes a tree, and an all-gather still a ring") {
  const auto growth = [](OpKind op) {
    return microseconds("gpu: h100, nodes: 256", op, 2048, 0.001) /
           microseconds("gpu: h100, nodes: 16", op, 128, 0.001);
  };
  CHECK(growth(OpKind::all_reduce) < 2);
  CHECK(growth(OpKind::all_gather) > 14);
}

}  // namespace
}  // namespace meshwright
