#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "sim/local/kernels/kernel.h"

namespace meshwright {
namespace {

/// Past this many multiplications in one matrix, BLAS is faster.
constexpr int64_t kLargest = int64_t{1} << 16;
constexpr int64_t kLanes = 8;
constexpr int64_t kRows = 4;
using Lanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;

struct MatrixView {
  const float* data;
  int64_t rows, columns, row_stride, column_stride;
};

/// `packed` has room for a run of `kLanes` columns of `b`. Each sum is taken in order, and with no
/// fused multiply-add, so both clones give the same bits.
[[gnu::target_clones("avx2", "default")]] void multiply_small(const MatrixView& a,
                                                              const MatrixView& b, float* packed,
                                                              float* result) {
  for (int64_t column = 0; column < b.columns; column += kLanes) {
    const int64_t width = std::min(kLanes, b.columns - column);
    for (int64_t k = 0; k < b.rows; ++k) {
      const float* from = b.data + k * b.row_stride + column * b.column_stride;
      for (int64_t i = 0; i < width; ++i) packed[k * kLanes + i] = from[i * b.column_stride];
    }
    for (int64_t row = 0; row < a.rows; row += kRows) {
      std::array<const float*, kRows> from{};
      for (int64_t i = 0; i < kRows; ++i) {
        from[i] = a.data + std::min(row + i, a.rows - 1) * a.row_stride;
      }
      Lanes sums[kRows] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the attribute.
      for (int64_t k = 0; k < b.rows; ++k) {
        Lanes of_b;
        std::memcpy(&of_b, packed + k * kLanes, sizeof(of_b));
#pragma GCC unroll 4
        for (int64_t i = 0; i < kRows; ++i) sums[i] += from[i][k * a.column_stride] * of_b;
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < kRows; ++i) {
        if (row + i >= a.rows) break;
        const Lanes sum = sums[i];
        float* to = result + (row + i) * b.columns + column;
        if (width == kLanes) {
          std::memcpy(to, &sum, sizeof(sum));
        } else if (width == kLanes / 2) {
          std::memcpy(to, &sum, sizeof(sum) / 2);
        } else {
          std::memcpy(to, &sum, width * sizeof(float));
        }
      }
    }
  }
}

}  // namespace

Tensor batched_product(const Tensor& a, const Tensor& b) {
  if (!a.is_cpu() || a.scalar_type() != at::kFloat || b.scalar_type() != at::kFloat ||
      a.requires_grad() || b.requires_grad() || a.size(0) != b.size(0) || a.size(2) != b.size(1) ||
      a.size(1) * a.size(2) * b.size(2) > kLargest) {
    return at::bmm(a, b);
  }
  const Tensor result = a.new_empty({a.size(0), a.size(1), b.size(2)});
  const auto first_of = [](const Tensor& x) {
    return MatrixView{x.const_data_ptr<float>(), x.size(1), x.size(2), x.stride(1), x.stride(2)};
  };
  MatrixView left = first_of(a);
  MatrixView right = first_of(b);
  std::vector<float> packed(right.rows * kLanes);
  auto* next = result.data_ptr<float>();
  const int64_t left_stride = a.stride(0);
  const int64_t right_stride = b.stride(0);
  for (int64_t remaining = a.size(0); remaining > 0; --remaining) {
    multiply_small(left, right, packed.data(), next);
    left.data += left_stride;
    right.data += right_stride;
    next += left.rows * right.columns;
  }
  return result;
}

}  // namespace meshwright
