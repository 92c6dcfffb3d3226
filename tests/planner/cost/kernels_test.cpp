#include "planner/cost/kernels.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Catch::Approx;

/// In a benchmark, which is too short for the clock to drop, and has no framework around it.
double share_of_peak(const std::string& name, const Op& op, const Block& block) {
  const Gpu gpu = cluster_from("gpu: {sustained_rate: 1, op_overhead: 0, from: " + name + "}").gpu;
  const OpWork work = work_of(op, block);
  return work.flops / KernelModel(block, gpu).time_of(op, work).seconds / gpu.flops;
}

double gemm(const std::string& gpu, int64_t m, int64_t n, int64_t k) {
  const Block block{
      .values = {{{m, 1, k}, DType::bf16}, {{n, k}, DType::bf16}, {{m, 1, n}, DType::bf16}}};
  return share_of_peak(gpu, {OpKind::linear, {0, 1}, {2}}, block);
}

double causal_attention(const std::string& gpu, int64_t tokens, int64_t heads) {
  const Block block{.values = {{{tokens, 1, heads * 128}, DType::bf16}, {{1, heads, tokens}}}};
  const Attention causal{.head_dim = 128, .keys = tokens, .causal = true, .share = 0.5};
  return share_of_peak(gpu, {OpKind::attention, {0, 0, 0}, {0, 1}, causal}, block);
}

/// The constants are fitted to hundreds of such timings, with a median error of up to 13%.
Approx close_to(double measured) { return Approx(measured).epsilon(0.2); }

// NVIDIA's measurements, from ai-dynamo/aiconfigurator (Apache-2.0).
TEST_CASE("GEMMs reach the share of the peak that NVIDIA measured") {
  CHECK(gemm("a100-80gb", 8192, 12288, 4096) == close_to(0.88));
  CHECK(gemm("a100-80gb", 2048, 8192, 1024) == close_to(0.74));
  CHECK(gemm("h100", 4096, 4096, 12288) == close_to(0.79));
  CHECK(gemm("h100", 2048, 2048, 2048) == close_to(0.70));
  CHECK(gemm("h100", 128, 8192, 8192) == close_to(0.34));
  CHECK(gemm("b200", 4096, 8192, 8192) == close_to(0.70));
}

TEST_CASE("attention reaches the share of the peak that NVIDIA measured") {
  CHECK(causal_attention("a100-80gb", 2048, 32) == close_to(0.40));
  CHECK(causal_attention("a100-80gb", 16384, 64) == close_to(0.58));
  CHECK(causal_attention("h100", 2048, 32) == close_to(0.48));
  CHECK(causal_attention("h100", 8192, 32) == close_to(0.71));
}

TEST_CASE("a pointwise kernel takes its bytes over the bandwidth, and a launch") {
  const Block block{.values = {{{1000, 1, 1000}}}};
  const auto seconds = [&](const std::string& framework, const Op& op) {
    const Gpu gpu = cluster_from("gpu: {from: h100, memory_efficiency: 0.5, kernel_launch: 3us, " +
                                 framework + "}")
                        .gpu;
    return KernelModel(block, gpu).time_of(op, work_of(op, block)).seconds;
  };
  const Op add{OpKind::add, {0, 0}, {0}};
  CHECK(seconds("op_overhead: 0, extra_traffic: 0", add) == Approx(3e-6 + 12e6 / 1675e9));
  CHECK(seconds("op_overhead: 10us, extra_traffic: 0.5", add) == Approx(13e-6 + 18e6 / 1675e9));
  CHECK(seconds("op_overhead: 10us", {OpKind::release, {0}}) == 0);

  // An opaque op takes the longer of its bytes and its FLOPs.
  const std::string bare = "op_overhead: 0, sustained_rate: 1, matmul_efficiency: 0.5";
  const auto opaque = [](double flops) {
    return Op{.kind = OpKind::opaque, .attributes = Opaque{"scan", flops, 12e6}};
  };
  CHECK(seconds(bare, opaque(1)) == Approx(3e-6 + 12e6 / 1675e9));
  CHECK(seconds(bare, opaque(989e12)) == Approx(2).epsilon(0.01));
}

}  // namespace
}  // namespace meshwright
