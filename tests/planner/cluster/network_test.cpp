#include "planner/cluster/network.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Catch::Approx;

/// Groups of `size` ranks that lie `stride` apart.
Path path_of(std::string_view cluster, int64_t size, int64_t stride,
             Pattern::Kind kind = Pattern::ring) {
  return Network(cluster_from(cluster)).path({{{size, stride}}}, {kind});
}

double rate_of(const Path& path) { return 1 / path.seconds_per_byte; }

double reached_of(double rate) { return usual_constants().network_efficiency * rate; }

TEST_CASE("a group uses the links that it crosses") {
  CHECK(path_of("gpu: h100, nodes: 2", 8, 1).farthest == Medium::nvlink);
  CHECK(path_of("gpu: h100, nodes: 2", 2, 8).farthest == Medium::network);
  CHECK(path_of("gpu: h100, nodes: 2, nvlink_domain: 16", 2, 8).farthest == Medium::nvlink);
  CHECK(path_of("gpu: h100, nvlink_domain: 2", 4, 1).farthest == Medium::pcie);
  CHECK(path_of("gpu: l40s", 8, 1).farthest == Medium::pcie);
  CHECK(path_of("gpu: h100, nodes: 4, nodes_per_switch: 2", 16, 1).farthest == Medium::network);
  CHECK(path_of("gpu: h100, nodes: 4, nodes_per_switch: 2", 2, 16).farthest == Medium::spine);
}

TEST_CASE("a ring inside a node gets about 82% of NVLink") {
  CHECK(rate_of(path_of("gpu: h100", 8, 1)) == Approx(0.82 * 450e9).epsilon(0.02));
}

TEST_CASE("without a switch, a group has only the links between its members") {
  const double all = rate_of(path_of("gpu: mi300x", 8, 1));
  CHECK(rate_of(path_of("gpu: mi300x", 2, 1)) == Approx(all / 7));
  CHECK(rate_of(path_of("gpu: mi300x", 4, 2)) == Approx(all * 3 / 7));
}

TEST_CASE("groups share the network of their node") {
  constexpr std::string_view kCluster = "gpu: h100, nodes: 2, network: 100GB/s";
  // One ring over both nodes leaves each of them once; eight rings leave it eight times.
  CHECK(rate_of(path_of(kCluster, 16, 1)) == Approx(reached_of(100e9)));
  CHECK(rate_of(path_of(kCluster, 2, 8)) == Approx(reached_of(100e9) / 8));
  // Each of a node's eight ranks has eight of its fifteen peers on the other node.
  CHECK(rate_of(path_of(kCluster, 16, 1, Pattern::all_pairs)) ==
        Approx(reached_of(100e9) / (8 * 8.0 / 15)));
}

TEST_CASE("oversubscription slows only the traffic that crosses the spine") {
  constexpr std::string_view kCluster =
      "gpu: h100, nodes: 4, network: 100GB/s, nodes_per_switch: 2, oversubscription: 4";
  CHECK(rate_of(path_of(kCluster, 2, 8)) == Approx(reached_of(100e9) / 8));
  CHECK(rate_of(path_of(kCluster, 2, 16)) == Approx(reached_of(100e9) / 8 / 4));
}

}  // namespace
}  // namespace meshwright
