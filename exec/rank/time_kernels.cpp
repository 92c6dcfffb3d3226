#include <algorithm>
#include <array>

#include "exec/rank/native_kernels.h"
#include "exec/rank/worker.h"

namespace meshwright {
namespace {

/// A curve ends at the first size that takes this long. By then the device is saturated.
constexpr double kLongEnough = 0.04;
constexpr int kRepeats = 3;

class Timer {
 public:
  Timer(Worker& worker, DType dtype) : worker_(worker), dtype_(dtype) {}

  [[nodiscard]] Tensor random(at::IntArrayRef sizes) const {
    return at::empty(sizes, at::TensorOptions(worker_.platform.device()).dtype(scalar_type(dtype_)))
        .uniform_(-1, 1);
  }

  /// The median over batches of calls, each batch long enough to hide the cost of timing it.
  double seconds_of(const std::function<void()>& kernel) {
    const double once = std::min(batch(kernel, 1), batch(kernel, 1));
    const auto calls = static_cast<int64_t>(std::clamp(kLongEnough / 4 / once, 1.0, 1000.0));
    std::array<double, kRepeats> times{};
    for (double& time : times) time = batch(kernel, calls);
    std::ranges::sort(times);
    return times[kRepeats / 2];
  }

 private:
  double batch(const std::function<void()>& kernel, int64_t calls) {
    worker_.stopwatch.tick();
    const auto all = [&] {
      for (int64_t i = 0; i < calls; ++i) kernel();
    };
    return worker_.stopwatch.time(all).total / static_cast<double>(calls);
  }

  Worker& worker_;
  DType dtype_;
};

void time_gemms(Timer& timer, std::vector<GemmTiming>& timings) {
  constexpr std::array<int64_t, 4> kWidths{128, 512, 2048, 8192};
  for (const int64_t n : kWidths) {
    for (const int64_t k : kWidths) {
      const Tensor weights = timer.random({n, k});
      for (int64_t m = 32; m <= 32'768; m *= 4) {
        const Tensor x = timer.random({m, k});
        timings.push_back({m, n, k, timer.seconds_of([&] { at::mm(x, weights.t()); })});
        if (timings.back().seconds > kLongEnough) break;
      }
    }
  }
}

void time_attention(Timer& timer, std::vector<AttentionTiming>& timings) {
  for (const int64_t head_dim : {64, 128}) {
    for (const int64_t heads : {4, 32}) {
      for (int64_t tokens = 128; tokens <= 32'768; tokens *= 2) {
        const auto random = [&] { return timer.random({1, tokens, 1, heads * head_dim}); };
        const Tensors inputs{random(), random(), random()};
        if (!has_fused_attention(inputs[0], head_dim)) return;
        const AttentionMask mask{head_dim, tokens, /*causal=*/true};
        const Tensors outputs = fused_attention(inputs, mask);
        const Tensors saved{random(), inputs[0], inputs[1], inputs[2], outputs[0], outputs[1]};
        timings.push_back({tokens, heads, head_dim,
                           timer.seconds_of([&] { fused_attention(inputs, mask); }),
                           timer.seconds_of([&] { fused_attention_grad(saved, mask); })});
        if (timings.back().backward_s > kLongEnough) break;
      }
    }
  }
}

void time_memory(Timer& timer, std::vector<SizeTiming>& timings) {
  for (int64_t elements = 256; elements <= int64_t{1} << 28; elements *= 4) {
    const Tensor a = timer.random({elements});
    const Tensor b = a.clone();
    timings.push_back({3 * elements * a.element_size(), timer.seconds_of([&] { at::add(a, b); })});
    if (timings.back().seconds > kLongEnough / 2) break;
  }
}

}  // namespace

void time_kernels(Worker& worker, Profile& profile) {
  Timer timer(worker, profile.dtype);
  barrier(worker);
  time_gemms(timer, profile.gemm);
  time_attention(timer, profile.attention);
  time_memory(timer, profile.memory);
}

}  // namespace meshwright
