#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "planner/job/workload.h"

namespace meshwright {

/// A tensor of a `ForwardPass`. As in PyTorch, it takes memory until its last copy is gone.
struct Features {
  int64_t channels = 0;
  Extent extent{1, 1, 1};  ///< Tokens are a row.
  std::shared_ptr<const double> storage;

  [[nodiscard]] double cells() const;
  [[nodiscard]] double elements() const { return static_cast<double>(channels) * cells(); }
};

struct EagerKernel {
  enum Kind : uint8_t { pointwise, product, convolution, attention } kind;
  double flops;
  double elements;  ///< That it reads and writes.
  double calls;
};

/// Adds up the weights, the kernels and the peak memory of a forward pass in eager PyTorch, on one
/// rank and without gradients. Sizes are in elements. It must outlive its tensors.
class ForwardPass {
 public:
  ForwardPass() = default;
  ForwardPass(const ForwardPass&) = delete;
  ForwardPass& operator=(const ForwardPass&) = delete;

  /// What follows runs so many times.
  void repeat(int64_t calls) { calls_ = static_cast<double>(calls); }
  /// The layers that follow stand for so many, each with weights of its own.
  void stack(int64_t layers) {
    layers_ = layers;
    repeat(layers);
  }

  Features input(int64_t channels, const Extent& extent);
  /// Weights that no function below declares.
  void declare(int64_t weights) { parameters_ += layers_ * weights; }

  /// A function of each element of `operands` tensors like `x`.
  Features map(const Features& x, int operands = 1);
  /// A copy in another shape, as of padding, joining, slicing or resampling.
  Features reshape(const Features& x, int64_t channels, const Extent& extent);
  /// A norm in one kernel, with so many vectors of weights.
  Features norm(const Features& x, int64_t vectors);
  Features linear(const Features& x, int64_t outputs, bool bias);
  /// With a bias. `extent` is that of the result.
  Features convolve(const Features& x, int64_t outputs, const Extent& kernel, const Extent& extent);
  /// Fused attention, in which each of `queries` sees so many keys.
  Features attend(const Features& queries, double keys);

  [[nodiscard]] int64_t parameters() const { return parameters_; }
  [[nodiscard]] double peak() const { return peak_; }
  [[nodiscard]] const std::vector<EagerKernel>& kernels() const { return kernels_; }

 private:
  void launch(EagerKernel::Kind kind, double flops, double elements);

  std::vector<EagerKernel> kernels_;
  int64_t parameters_ = 0;
  int64_t layers_ = 1;
  double calls_ = 1;
  double live_ = 0;
  double peak_ = 0;
};

}  // namespace meshwright
