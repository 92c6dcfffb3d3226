#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/env.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "exec/rank/backends.h"

namespace meshwright {

c10::intrusive_ptr<c10d::Backend> connect_nccl(const Membership& membership) {
  using c10d::ProcessGroupNCCL;
  // A rank that loses a peer raises a flag in the store, outside every prefix, and any rank that
  // finds it aborts some minutes later. The store outlives a task, so under `--top` one layout's
  // fault would end the next ones too.
  c10::utils::set_env("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", /*overwrite=*/false);
  // At the priority of compute, a collective would queue behind the GEMM that should hide it.
  const auto options = ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = membership.timeout;
  options->group_name = membership.name;
  options->global_ranks_in_group.assign(membership.ranks.begin(), membership.ranks.end());
  return c10::make_intrusive<ProcessGroupNCCL>(membership.store, membership.index,
                                               static_cast<int>(membership.ranks.size()), options);
}

std::optional<int64_t> cuda_devices() { return c10::cuda::device_count(); }

std::string cuda_device_name(c10::Device device) {
  return at::cuda::getDeviceProperties(device.index())->name;
}

int64_t cuda_free_bytes() {
  size_t free = 0;
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

int cuda_capability(c10::Device device) {
  const cudaDeviceProp* properties = at::cuda::getDeviceProperties(device.index());
  return 10 * properties->major + properties->minor;
}

std::function<void()> capture_graph(const std::function<void()>& work) {
  // The default stream cannot be captured. NCCL takes its streams from the pool of high priority.
  static const c10::cuda::CUDAStream stream =
      c10::cuda::getStreamFromPool(/*isHighPriority=*/false);
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  c10::cuda::getCurrentCUDAStream().synchronize();
  const c10::cuda::CUDAStreamGuard on_own_stream(stream);
  // A first run makes the kernels' constants and cuBLAS's workspace, which a capture may not.
  work();
  stream.synchronize();
  // Graphs that are alive together share a pool, since each one's results are copied out at once.
  static std::weak_ptr<at::cuda::CUDAGraph> earlier;
  const auto sharer = earlier.lock();
  // Other threads go on asking about events meanwhile, which only this mode allows.
  graph->capture_begin(sharer ? sharer->pool() : at::cuda::MempoolId_t{0, 0},
                       cudaStreamCaptureModeThreadLocal);
  earlier = graph;
  work();
  graph->capture_end();
  return [graph] { graph->replay(); };
}

}  // namespace meshwright
