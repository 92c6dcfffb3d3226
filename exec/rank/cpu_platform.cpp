#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>

#include "exec/clock.h"
#include "exec/rank/platform.h"
#include "planner/base/integers.h"

namespace meshwright {
namespace {

/// Keeps each block's size in a header before its data. It throws `std::bad_alloc`, where
/// LibTorch's own throws an error that only its text tells from any other.
class CountingAllocator : public c10::Allocator {
 public:
  /// It is never destroyed, since tensors may outlive everything else.
  static CountingAllocator& instance() {
    static auto* const allocator = new CountingAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t size) override {
    const auto bytes = static_cast<int64_t>(size);
    void* block = std::aligned_alloc(kHeader, kHeader + round_up(bytes, kHeader));
    if (block == nullptr) throw std::bad_alloc();
    *static_cast<int64_t*>(block) = bytes;
    count(bytes);
    void* data = static_cast<char*>(block) + kHeader;
    return {data, data, release, c10::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

  int64_t take_peak() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(peak_, allocated_);
  }

 private:
  static constexpr int64_t kHeader = c10::gAlignment;

  static void release(void* data) {
    void* block = static_cast<char*>(data) - kHeader;
    instance().count(-*static_cast<int64_t*>(block));
    std::free(block);
  }

  void count(int64_t change) {
    const std::scoped_lock lock(mutex_);
    allocated_ += change;
    peak_ = std::max(peak_, allocated_);
  }

  std::mutex mutex_;
  int64_t allocated_ = 0;
  int64_t peak_ = 0;
};

/// The CPU queues nothing, so a mark is just the time.
class CpuMark : public Mark {
 public:
  [[nodiscard]] bool reached() const override { return true; }
  [[nodiscard]] double seconds_since(const Mark& earlier) const override {
    return Seconds(time_ - dynamic_cast<const CpuMark&>(earlier).time_).count();
  }

 private:
  Clock::time_point time_ = Clock::now();
};

class CpuPlatform : public Platform {
 public:
  CpuPlatform() {
    c10::SetCPUAllocator(&CountingAllocator::instance(), /*priority=*/1);
    // Every step asks for the same memory again. To give it back between steps costs a page fault
    // for each 4 KiB, which is a quarter of a step's time.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
  }

  [[nodiscard]] c10::Device device() const override { return c10::kCPU; }
  [[nodiscard]] std::string name() const override { return "cpu"; }
  void synchronize() override {}
  std::unique_ptr<Mark> mark() override { return std::make_unique<CpuMark>(); }

  PeakMemory take_peak_memory() override {
    const int64_t peak = CountingAllocator::instance().take_peak();
    return {peak, peak};
  }
};

}  // namespace

std::unique_ptr<Platform> cpu_platform() { return std::make_unique<CpuPlatform>(); }

}  // namespace meshwright
