#include <algorithm>
#include <cmath>

#include <catch2/generators/catch_generators.hpp>
#include <fmt/format.h>

#include "exec/as_run.h"
#include "exec/launch.h"
#include "exec/rank/c10d_store.h"
#include "exec/rank/early_receives.h"
#include "exec/rank/native_kernels.h"
#include "exec/rank/process_groups.h"
#include "exec/rank/solo.h"
#include "exec/rank/warm_up_collectives.h"
#include "exec/rank/worker.h"
#include "planner/lower/lower.h"
#include "tests/planner/fixtures.h"
#include "tests/tensor_checks.h"

// These run on the first GPU if the build and the machine have one, and otherwise on the CPU.
namespace meshwright {
namespace {

Platform& platform() {
  static const auto own = platform_for(c10::Device(choose_device("", cuda_devices(), 0, false)));
  return *own;
}

std::vector<Floats> probes_of(const Job& job, const KernelTable& kernels, c10::Device device) {
  const Program program = lower(job);
  SoloCommunicator alone;
  Interpreter interpreter(program, job, {0}, alone,
                          {&kernels, {.max_norm = 0.1}, device, /*probing=*/true});
  interpreter.advance();
  return interpreter.take_readings().probes;
}

double relative_error(const Floats& got, const Floats& wanted) {
  return ((at::tensor(got) - at::tensor(wanted)).norm() / at::tensor(wanted).norm()).item<double>();
}

TEST_CASE("a step on the native kernels equals one on the reference kernels", "[device]") {
  const DType dtype = GENERATE(DType::fp32, DType::bf16);
  const double tolerance = dtype == DType::fp32 ? 1e-5 : 3e-2;
  // Grouped queries, heads that flash attention takes, and logits that take several pieces.
  Job job = job_from(R"(
    model: {family: llama, layers: 2, hidden: 64, heads: 4, kv_heads: 2, ffn: 96, vocab: 4099}
    workload: {seq_len: 50, global_batch: 4, dtype: fp32, masked_labels: true, clip_norm: 1}
    layout: {micro_batch_size: 2})");
  const auto wanted = probes_of(job, reference_kernels(), c10::kCPU);
  job.workload.dtype = dtype;
  job.runtime.attention = GENERATE(AttentionKernel::flash2, AttentionKernel::flash3);
  job.runtime.attention = as_run(job, platform().capability()).attention;
  const auto got = probes_of(job, native_kernels(), platform().device());
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(name_of(dtype), i);
    CHECK(relative_error(got[i], wanted[i]) < tolerance);
  }
}

TEST_CASE("experts give the same in one launch as in a loop, also with empty ones", "[device]") {
  const bool on_gpu = platform().capability() > 0;
  const DType dtype = on_gpu ? DType::bf16 : DType::fp32;
  const int tokens = GENERATE(3, 200);
  Job job = job_from(fmt::format(R"(
    model: {{family: llama, layers: 1, hidden: 64, heads: 4, ffn: 96, vocab: 64,
            experts: 8, top_k: 2, expert_ffn: 32}}
    workload: {{seq_len: {}, global_batch: 1, dtype: {}}}
    runtime: {{fused_projections: {}}})",
                                 tokens, name_of(dtype), GENERATE(false, true)));
  const auto wanted = probes_of(job, reference_kernels(), platform().device());
  job.runtime.expert_kernel = GENERATE(ExpertKernel::grouped, ExpertKernel::loop);
  // The rest stays as it is, so that rounding cannot choose other experts.
  KernelTable kernels = reference_kernels();
  add_expert_kernels(kernels);
  const auto got = probes_of(job, kernels, platform().device());
  for (size_t i = 0; i < wanted.size(); ++i) {
    CAPTURE(tokens, i);
    CHECK(relative_error(got.at(i), wanted[i]) < (on_gpu ? 3e-2 : 1e-5));
  }
}

TEST_CASE("a step in fp8 is near that in bf16, and not the same", "[device]") {
  Job job = job_from(R"(
    model: {family: llama, layers: 2, hidden: 64, heads: 4, kv_heads: 2, ffn: 96, vocab: 64}
    workload: {seq_len: 32, global_batch: 2, dtype: bf16}
    layout: {micro_batch_size: 2})");
  const auto wanted = probes_of(job, native_kernels(), platform().device());
  job.runtime.matmul_dtype = MatmulType::fp8;
  job.runtime.matmul_dtype = as_run(job, platform().capability()).matmul_dtype;
  if (!job.runtime.matmul_dtype) SKIP("this GPU has no fp8");
  const auto got = probes_of(job, native_kernels(), platform().device());
  CHECK(got.front() != wanted.front());
  for (size_t i = 0; i < wanted.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error(got.at(i), wanted[i]) < 0.25);
  }
}

TEST_CASE("from the second step on, each receive but the first is posted one ahead") {
  struct Counting : Communicator {
    std::vector<int64_t> started;
    std::unique_ptr<Work> start(const Message& message) override {
      started.push_back(message.result_sizes.front());
      return std::make_unique<Delivered>(at::empty(message.result_sizes));
    }
  } inner;
  EarlyReceives early(inner);
  const Op op{OpKind::receive};
  for (int step = 0; const size_t ahead : {0, 1, 1, 0}) {
    inner.started.clear();
    for (const int64_t size : {1, 2, 3}) {
      CHECK(early.start({op, {Group::pp}, {}, {size}})->wait().numel() == size);
      CHECK(inner.started.size() == std::min<size_t>(size + ahead, 3));
    }
    CHECK(inner.started == std::vector<int64_t>{1, 2, 3});
    early.end_step(++step < 3);
  }
}

TEST_CASE("the backend carries every collective in a group of one", "[device]") {
  setenv("GLOO_SOCKET_IFNAME", "lo", /*replace=*/1);
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/1);
  const C10dStore store({"127.0.0.1", 0, /*serve=*/true, 60});
  ProcessGroups groups(store.store(), Mesh(Layout{}), 0, std::chrono::minutes(1));
  const Tensor x = at::randn({1, 6, 5}, platform().device()).mT();
  for (const OpKind kind :
       {OpKind::all_reduce, OpKind::all_gather, OpKind::reduce_scatter, OpKind::all_to_all}) {
    CAPTURE(name_of(kind));
    const Op op = collective_op(kind, Group::tp, 1);
    CHECK(groups.start({op, {Group::tp}, x, x.sizes().vec(), x.options()})->wait().equal(x));
  }
}

TEST_CASE("the platform counts the peak of its tensors, and orders its marks", "[device]") {
  platform().take_peak_memory();
  const int64_t before = platform().take_peak_memory().allocated;
  const auto begin = platform().mark();
  for (int i = 0; i < 3; ++i) at::ones({1 << 20}, platform().device());
  const auto end = platform().mark();
  platform().synchronize();
  CHECK(std::abs(platform().take_peak_memory().allocated - before - (4 << 20)) < (2 << 20));
  CHECK(end->reached());
  CHECK(end->seconds_since(*begin) > 0);
}

TEST_CASE("a value of any length comes back whole") {
  C10dStore store({"127.0.0.1", 0, /*serve=*/true, 60});
  for (const size_t size : {0, 5, 1 << 22, 9'000'001}) {
    const std::string key = std::to_string(size);
    std::string value(size, '\0');
    for (size_t i = 0; i < size; ++i) value[i] = static_cast<char>(i % 251);
    CHECK_FALSE(store.check(key));
    store.set(key, value);
    CHECK((store.get(key) == value));
  }
}

}  // namespace
}  // namespace meshwright
