#include "planner/nn/forward_pass.h"

#include <algorithm>

namespace meshwright {

double Features::cells() const {
  return static_cast<double>(extent[0]) * static_cast<double>(extent[1]) *
         static_cast<double>(extent[2]);
}

Features ForwardPass::input(int64_t channels, const Extent& extent) {
  Features x{channels, extent};
  const double elements = x.elements();
  live_ += elements;
  peak_ = std::max(peak_, live_);
  x.storage = {nullptr, [this, elements](const double*) { live_ -= elements; }};
  return x;
}

void ForwardPass::launch(EagerKernel::Kind kind, double flops, double elements) {
  kernels_.push_back({kind, flops, elements, calls_});
}

Features ForwardPass::map(const Features& x, int operands) {
  launch(EagerKernel::pointwise, 0, (operands + 1) * x.elements());
  return input(x.channels, x.extent);
}

Features ForwardPass::reshape(const Features& x, int64_t channels, const Extent& extent) {
  Features y = input(channels, extent);
  launch(EagerKernel::pointwise, 0, std::min(x.elements(), y.elements()) + y.elements());
  return y;
}

Features ForwardPass::norm(const Features& x, int64_t vectors) {
  declare(vectors * x.channels);
  // It reads its input for the statistics, and again to apply them.
  return map(x, 2);
}

Features ForwardPass::linear(const Features& x, int64_t outputs, bool bias) {
  const int64_t weights = outputs * x.channels;
  declare(weights + (bias ? outputs : 0));
  Features y = input(outputs, x.extent);
  launch(EagerKernel::product, 2 * y.cells() * static_cast<double>(weights),
         x.elements() + y.elements() + static_cast<double>(weights));
  return y;
}

Features ForwardPass::convolve(const Features& x, int64_t outputs, const Extent& kernel,
                               const Extent& extent) {
  const int64_t weights = outputs * x.channels * kernel[0] * kernel[1] * kernel[2];
  declare(weights + outputs);
  Features y = input(outputs, extent);
  launch(EagerKernel::convolution, 2 * y.cells() * static_cast<double>(weights),
         x.elements() + y.elements() + static_cast<double>(weights));
  // Tensor cores take channels last, so cuDNN transposes the input and the result. PyTorch then
  // adds the bias in a kernel of its own.
  launch(EagerKernel::pointwise, 0, 2 * x.elements() + 4 * y.elements());
  return y;
}

Features ForwardPass::attend(const Features& queries, double keys) {
  launch(EagerKernel::attention, 4 * queries.elements() * keys, 4 * queries.elements());
  return input(queries.channels, queries.extent);
}

}  // namespace meshwright
