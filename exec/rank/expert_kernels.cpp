// Each projection of the experts is a product of its own, since to join their weights is to copy.

#include <algorithm>

#include "exec/rank/native_kernels.h"
#include "planner/ir/op_work.h"

namespace meshwright {
namespace {

/// The rows of each expert, which padding may follow.
class ExpertRows {
 public:
  explicit ExpertRows(const KernelCall& call) : call_(call) {
    const Tensor& counts = call.in.back();
    for (const int64_t count : std::span(counts.const_data_ptr<int64_t>(), counts.numel())) {
      ends_.push_back(ends_.back() + count * call.in[0].size(2));
    }
  }

  /// `matrices` are [expert, in, out].
  Tensor times(const Tensor& x, const Tensor& matrices) {
    const bool grouped = can_group(x, matrices);
    const Tensor y = grouped ? at::_grouped_mm(x, matrices, offsets())
                             : x.new_empty({x.size(0), matrices.size(2)});
    for (int64_t expert = 0; !grouped && expert < experts(); ++expert) {
      Tensor own = of(expert, y);
      if (own.size(0) > 0) at::mm_out(own, of(expert, x), matrices[expert]);
    }
    y.slice(0, ends_.back()).zero_();
    return y;
  }

  void add_weight_grads(const Tensor& totals, const Tensor& dy, const Tensor& x) {
    // The kernel need not write the result of an empty sum.
    if (can_group(dy, x) && std::ranges::adjacent_find(ends_) == ends_.end()) {
      totals.add_(at::_grouped_mm(dy.t(), x, offsets()));
      return;
    }
    for (int64_t expert = 0; expert < experts(); ++expert) {
      const Tensor own = of(expert, dy).t();
      if (own.size(1) == 0) continue;
      x.dtype() == totals.dtype() ? totals[expert].addmm_(own, of(expert, x))
                                  : totals[expert].add_(at::mm(own, of(expert, x)));
    }
  }

 private:
  [[nodiscard]] int64_t experts() const { return std::ssize(ends_) - 1; }

  [[nodiscard]] Tensor of(int64_t expert, const Tensor& x) const {
    return x.slice(0, ends_[expert], ends_[expert + 1]);
  }

  /// CUTLASS takes under 1,024 groups, with every row on a boundary of 16 bytes.
  [[nodiscard]] bool can_group(const Tensor& a, const Tensor& b) const {
    const auto is_aligned = [](const Tensor& x) {
      return (x.storage_offset() | x.size(-1) | (x.dim() > 2 ? x.size(1) : 0)) % 8 == 0;
    };
    return !call_.op.variants[Variant::looped] && experts() < 1024 && ends_.back() > 0 &&
           is_aligned(a) && is_aligned(b);
  }

  const Tensor& offsets() {
    if (!offsets_.defined()) {
      const Cohort& cohort = call_.cohort;
      const Tensor on_host =
          at::empty({experts()}, cohort.options({.on_host = true}).dtype(at::kInt));
      std::copy(ends_.begin() + 1, ends_.end(), on_host.data_ptr<int32_t>());
      offsets_ = on_host.to(cohort.device, /*non_blocking=*/true);
    }
    return offsets_;
  }

  const KernelCall& call_;
  std::vector<int64_t> ends_{0};
  Tensor offsets_;
};

Tensor as_matrix(const Tensor& x) { return x.flatten(0, 2).contiguous(); }

Tensors grouped_linear(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  if (call.in.size() > 2 + count) return reference(call);  // With biases.
  ExpertRows experts(call);
  const Tensor x = as_matrix(call.in[0]);
  Tensors results;
  for (size_t i = 1; i <= count; ++i) {
    results.push_back(
        experts.times(x, call.in[i][0].mT()).unflatten(0, call.in[0].sizes().slice(0, 3)));
  }
  return results;
}

Tensors grouped_linear_grad(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  ExpertRows experts(call);
  Tensor dx;
  for (size_t i = 0; i < count; ++i) {
    const Tensor part = experts.times(as_matrix(call.in[i]), call.in[count + i][0]);
    dx = dx.defined() ? dx.add_(part) : part;
  }
  return {dx.unflatten(0, call.in[0].sizes().slice(0, 3))};
}

Tensors grouped_weight_grad(const KernelCall& call) {
  ExpertRows experts(call);
  const Tensor x = as_matrix(call.in[call.updates.size()]);
  for (size_t i = 0; i < call.updates.size(); ++i) {
    experts.add_weight_grads(call.updates[i][0], as_matrix(call.in[i]), x);
  }
  return {};
}

}  // namespace

void add_expert_kernels(KernelTable& table) {
  table[OpKind::grouped_linear] = grouped_linear;
  table[OpKind::grouped_linear_grad] = grouped_linear_grad;
  table[OpKind::grouped_weight_grad] = grouped_weight_grad;
}

}  // namespace meshwright
