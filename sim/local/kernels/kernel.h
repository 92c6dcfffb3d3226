#pragma once

#include <map>
#include <span>
#include <vector>

#include <ATen/ATen.h>

#include "planner/ir/program.h"
#include "planner/nn/recipe.h"
#include "sim/local/test_data.h"

// Every tensor here is a local tensor: its leading dimension runs over the ranks of a cohort, so
// one ATen call serves them all. A real process is a cohort of one.
namespace meshwright {

using Tensor = at::Tensor;
using Tensors = std::vector<Tensor>;

at::ScalarType scalar_type(DType dtype);

/// Ranks of one role whose values all have the same shapes, and what their kernels share.
struct Cohort {
  const Job& job;
  const Mesh& mesh;
  std::vector<Rank> ranks;
  Dataset dataset;
  Optimizer optimizer;
  at::Device device = at::kCPU;
  int64_t step = 0;
  bool is_oracle = false;  ///< Its one rank reads every sample, as the job's ranks drew it.
  std::map<const Op*, Tensors> constants;

  [[nodiscard]] std::vector<int64_t> sizes(const Value& value) const;
  /// What lives on the host is pinned, so that a copy of it need not block.
  [[nodiscard]] at::TensorOptions options(const Value& value) const;
};

struct KernelCall {
  const Op& op;
  const Block& block;
  Cohort& cohort;
  int64_t micro_batch = 0;
  Tensors in;
  Tensors updates;

  [[nodiscard]] const Value& output() const { return block.values[op.outputs[0]]; }

  [[nodiscard]] Tensor in_output_type(const Tensor& x) const {
    return x.to(scalar_type(output().dtype));
  }

  /// Each rank's value of a local int, shaped to broadcast against a tensor of `dims` dimensions.
  [[nodiscard]] Tensor local(const LocalInt& value, int64_t dims) const;

  /// Tensors that are the same in every call of this op, made on the first.
  template <class Make>
  [[nodiscard]] const Tensors& constants(Make make) const {
    const auto [entry, is_new] = cohort.constants.try_emplace(&op);
    if (is_new) entry->second = make();
    return entry->second;
  }

  /// Where `ids` fall in each rank's `Window`: an index that is safe to use, and whether it counts.
  [[nodiscard]] std::pair<Tensor, Tensor> in_window(const Tensor& ids) const;
};

/// The rows that a cohort's value needs, if each rank has as many as its `counts` add up to.
int64_t rows_for(const Tensor& counts);

/// `count` of `tensors`, from `first` on, laid end to end along `dim`.
Tensor joined(const Tensors& tensors, size_t first, size_t count, int64_t dim);

/// `at::bmm`, which spends most of its time between the tiny matrices of a cohort. The oracle's
/// operands need gradients, and so still go through LibTorch.
Tensor batched_product(const Tensor& a, const Tensor& b);

/// Cuts the product of a forward GEMM into its results, one for each weight.
Tensors by_projection(const KernelCall& call, const Tensor& product);

/// By how much each token's scores must change for `choose` to pick other experts.
Tensor choice_margin(const KernelCall& call);

/// Attention's results, if `sink` also takes its share of each query's weight.
Tensors with_sink(const Tensor& out, const Tensor& lse, const Tensor& sink);

/// The log-sum-exp of a query that sees no key. It is finite, so that no NaN arises.
inline constexpr float kUnseen = -1e30F;

/// Returns the op's outputs. A forward kernel changes no input, so autograd can follow it.
using KernelFunction = Tensors(const KernelCall&);
using KernelTable = EnumTable<OpKind, KernelFunction*>;

/// A kernel for every compute op, in plain tensor algebra, for any number of ranks.
const KernelTable& reference_kernels();

}  // namespace meshwright
