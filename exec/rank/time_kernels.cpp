#include <algorithm>
#include <array>

#include "exec/as_run.h"
#include "exec/rank/native_kernels.h"
#include "exec/rank/worker.h"

namespace meshwright {
namespace {

/// A curve ends at the first size that takes this long. By then the device is saturated.
constexpr double kLongEnough = 0.04;
constexpr int kRepeats = 3;

/// A GPU lowers its clock under a lasting load. So it is first kept busy for this long, and then
/// never left idle for longer than a batch takes to set up.
constexpr double kHeatingSeconds = 10;
constexpr double kGpuBatchSeconds = 0.05;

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
    const double wanted = on_gpu() ? kGpuBatchSeconds : kLongEnough / 4;
    const auto calls = static_cast<int64_t>(std::clamp(wanted / once, 1.0, 1000.0));
    std::array<double, kRepeats> times{};
    for (double& time : times) time = batch(kernel, calls);
    std::ranges::sort(times);
    return times[kRepeats / 2];
  }

  void heat() {
    if (!on_gpu()) return;
    const Tensor x = random({8192, 8192});
    for (double spent = 0; spent < kHeatingSeconds;) spent += 20 * batch([&] { at::mm(x, x); }, 20);
  }

 private:
  [[nodiscard]] bool on_gpu() const { return !worker_.platform.device().is_cpu(); }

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

/// `prepare` makes the operands of a product, and gives the call that is `groups` such products.
template <class Prepare>
std::vector<GemmTiming> time_gemms(Timer& timer, std::initializer_list<int64_t> widths,
                                   int64_t groups, Prepare prepare) {
  std::vector<GemmTiming> timings;
  for (const int64_t n : widths) {
    for (const int64_t k : widths) {
      for (int64_t m = 32; m * groups <= 32'768; m *= 4) {
        const double seconds = timer.seconds_of(prepare(m, n, k));
        timings.push_back({m, n, k, seconds / static_cast<double>(groups)});
        if (seconds > kLongEnough) break;
      }
    }
  }
  return timings;
}

void time_products(Timer& timer, int capability, Profile& profile) {
  profile.gemm = time_gemms(timer, {128, 512, 2048, 8192}, 1, [&](int64_t m, int64_t n, int64_t k) {
    return [x = timer.random({m, k}), weights = timer.random({n, k})] { at::mm(x, weights.t()); };
  });
  constexpr int64_t kGroups = 8;
  if (capability == 0 || (capability >= kHopper && profile.dtype == DType::bf16)) {
    profile.grouped_gemm =
        time_gemms(timer, {256, 1024, 4096}, kGroups, [&](int64_t m, int64_t n, int64_t k) {
          const Tensor x = timer.random({kGroups * m, k});
          return [x, weights = timer.random({kGroups, n, k}),
                  ends = at::arange(1, kGroups + 1, x.options().dtype(at::kInt)) * m] {
            at::_grouped_mm(x, weights.mT(), ends);
          };
        });
  }
  if (capability >= kAda && profile.dtype == DType::bf16) {
    profile.fp8_gemm =
        time_gemms(timer, {512, 2048, 8192}, 1, [&](int64_t m, int64_t n, int64_t k) {
          return [x = in_fp8(timer.random({m, k})), weights = in_fp8(timer.random({n, k}))] {
            scaled_product(x, weights);
          };
        });
  }
}

void time_attention(Timer& timer, bool with_cudnn, std::vector<AttentionTiming>& timings) {
  for (const int64_t head_dim : {64, 128}) {
    for (const int64_t heads : {4, 32}) {
      for (int64_t tokens = 128; tokens <= 32'768; tokens *= 2) {
        const auto random = [&] { return timer.random({1, tokens, 1, heads * head_dim}); };
        const Tensors inputs{random(), random(), random()};
        if (!has_fused_attention(inputs[0], head_dim)) return;
        const AttentionMask mask{
            .head_dim = head_dim, .keys = tokens, .causal = true, .prefers_cudnn = with_cudnn};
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
  const int capability = worker.platform.capability();
  timer.heat();
  profile.sustained = true;
  time_products(timer, capability, profile);
  time_attention(timer, false, profile.attention);
  if (capability >= kHopper) time_attention(timer, true, profile.cudnn_attention);
  time_memory(timer, profile.memory);
}

}  // namespace meshwright
