#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "sim/local/runtime/communicator.h"

namespace meshwright {
namespace {

/// It holds both buffers until the wait, so the allocator cannot reuse the device's too early.
class StreamedCopy : public Work {
 public:
  StreamedCopy(Tensor source, Tensor result, c10::Device gpu)
      : source_(std::move(source)),
        result_(std::move(result)),
        compute_(c10::impl::VirtualGuardImpl(gpu.type()).getStream(gpu)),
        done_(gpu.type()) {
    // A process has one GPU. NCCL takes its streams from another pool, that of high priority.
    static const c10::Stream stream = c10::impl::VirtualGuardImpl(gpu.type()).getNewStream(gpu);
    c10::Event queued(gpu.type());
    queued.record(compute_);
    queued.block(stream);
    const c10::StreamGuard on_copy_stream(stream);
    result_.copy_(source_, /*non_blocking=*/true);
    done_.record(stream);
  }

  [[nodiscard]] bool can_wait() const override { return true; }

  Tensor wait() override {
    result_.is_cpu() ? done_.synchronize() : done_.block(compute_);
    return result_;
  }

 private:
  Tensor source_;
  Tensor result_;
  c10::Stream compute_;
  c10::Event done_;
};

}  // namespace

std::unique_ptr<Work> start_copy(const Message& message) {
  const Tensor& source = message.source;
  const Tensor result = at::empty(message.result_sizes, message.result_options);
  const c10::Device device = source.is_cpu() ? result.device() : source.device();
  if (device.is_cpu()) return std::make_unique<Delivered>(result.copy_(source));
  return std::make_unique<StreamedCopy>(source, result, device);
}

}  // namespace meshwright
