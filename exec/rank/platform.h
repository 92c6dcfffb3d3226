#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <c10/core/Device.h>

namespace meshwright {

/// A point in the work that was queued on the device. Any thread may ask about it.
class Mark {
 public:
  virtual ~Mark() = default;
  [[nodiscard]] virtual bool reached() const = 0;
  /// Both must have been reached, and come from one platform.
  [[nodiscard]] virtual double seconds_since(const Mark& earlier) const = 0;
};

struct PeakMemory {
  int64_t allocated = 0;
  int64_t reserved = 0;
};

/// All that a rank needs to know of the device that it runs on.
class Platform {
 public:
  virtual ~Platform() = default;
  [[nodiscard]] virtual c10::Device device() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  /// CUDA's compute capability, as 90 for 9.0.
  [[nodiscard]] virtual int capability() const { return 0; }

  /// Returns when all work queued on the device is done.
  virtual void synchronize() = 0;
  virtual std::unique_ptr<Mark> mark() = 0;

  /// Something that does `work` again, on the same buffers. By default that is `work` itself.
  virtual std::function<void()> record(const std::function<void()>& work) { return work; }

  /// Whether an allocation may have to free the allocator's cache first. That waits for every
  /// kernel, a pending receive among them.
  [[nodiscard]] virtual bool is_nearly_full() const { return false; }

  /// Gives back what the allocator holds unused. The device must be idle.
  virtual void release_cache() {}

  /// Since the last call.
  virtual PeakMemory take_peak_memory() = 0;
};

/// Counts the tensors that are made from now on, by taking the place of LibTorch's allocator.
std::unique_ptr<Platform> cpu_platform();

/// Makes `device` this thread's current one.
std::unique_ptr<Platform> gpu_platform(c10::Device device);

inline std::unique_ptr<Platform> platform_for(c10::Device device) {
  return device.is_cpu() ? cpu_platform() : gpu_platform(device);
}

}  // namespace meshwright
