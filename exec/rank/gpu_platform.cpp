#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/util/env.h>

#include "exec/rank/backends.h"
#include "exec/rank/platform.h"

// This goes through LibTorch's device-neutral interface, so every build compiles it.
namespace meshwright {
namespace {

/// An event on the stream that compute runs on.
class GpuMark : public Mark {
 public:
  explicit GpuMark(c10::Device device) : event_(device.type(), c10::EventFlag::BACKEND_DEFAULT) {
    event_.record(at::accelerator::getCurrentStream(device.index()));
  }

  [[nodiscard]] bool reached() const override {
    // A thread that asks has no current device, and would make a context on GPU 0.
    const c10::DeviceGuard guard(event_.device());
    return event_.query();
  }

  [[nodiscard]] double seconds_since(const Mark& earlier) const override {
    return dynamic_cast<const GpuMark&>(earlier).event_.elapsedTime(event_) / 1e3;
  }

 private:
  c10::Event event_;
};

class GpuPlatform : public Platform {
 public:
  explicit GpuPlatform(c10::Device device) : device_(device) {
    // Streams beyond this many share the GPU's work queues. Two stages that each have a receive
    // queued behind a send would wait for ever. The default is 8, clusters set up for Megatron-LM
    // have 1, and 32 is the most.
    c10::utils::set_env("CUDA_DEVICE_MAX_CONNECTIONS", "32");
    at::globalContext().lazyInitDevice(device.type());
    at::accelerator::setDeviceIndex(device.index());
  }

  [[nodiscard]] c10::Device device() const override { return device_; }
  [[nodiscard]] std::string name() const override { return cuda_device_name(device_); }
  [[nodiscard]] int capability() const override { return cuda_capability(device_); }
  void synchronize() override { at::accelerator::synchronizeDevice(device_.index()); }
  std::unique_ptr<Mark> mark() override { return std::make_unique<GpuMark>(device_); }

  std::function<void()> record(const std::function<void()>& work) override {
    return capture_graph(work);
  }

  [[nodiscard]] bool is_nearly_full() const override {
    constexpr int64_t kRoom = int64_t{2} << 30;
    return at::accelerator::getDeviceStats(device_.index()).num_alloc_retries > 0 ||
           cuda_free_bytes() < kRoom;
  }

  void release_cache() override { at::accelerator::emptyCache(); }

  PeakMemory take_peak_memory() override {
    constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    const auto stats = at::accelerator::getDeviceStats(device_.index());
    at::accelerator::resetPeakStats(device_.index());
    return {stats.allocated_bytes[kAllPools].peak, stats.reserved_bytes[kAllPools].peak};
  }

 private:
  c10::Device device_;
};

}  // namespace

std::unique_ptr<Platform> gpu_platform(c10::Device device) {
  return std::make_unique<GpuPlatform>(device);
}

}  // namespace meshwright
