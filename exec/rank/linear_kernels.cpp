#include "exec/rank/native_kernels.h"
#include "planner/ir/op_work.h"

namespace meshwright {
namespace {

/// [1, token, sample, feature] as one matrix, and back.
Tensor rows(const Tensor& x) { return x.flatten(0, 2); }
Tensor like_tokens(const Tensor& rows, const Tensor& x) {
  return rows.unflatten(0, x.sizes().slice(0, 3));
}

/// Matrices that follow each other in their bucket, as one. Otherwise undefined.
Tensor adjoining(at::TensorList matrices) {
  const Tensor& first = matrices.front();
  int64_t count = 0;
  for (const Tensor& matrix : matrices) {
    if (!matrix.is_alias_of(first) || !matrix.is_contiguous() ||
        matrix.storage_offset() != first.storage_offset() + count * first.size(2)) {
      return {};
    }
    count += matrix.size(1);
  }
  return first.as_strided({count, first.size(2)}, {first.size(2), 1});
}

Tensor weight_matrix(const KernelCall& call, size_t first) {
  const size_t count = projections_of(call.op);
  if (count == 1) return call.in[first][0];
  const Tensor view = adjoining(at::TensorList(call.in).slice(first, count));
  return view.defined() ? view : joined(call.in, first, count, 1)[0];
}

bool takes_fp8(const KernelCall& call, const Tensor& a, const Tensor& b) {
  return call.op.variants[Variant::in_fp8] && a.scalar_type() == at::kBFloat16 &&
         (a.size(0) | a.size(1) | b.size(0) | b.size(1)) % 16 == 0;
}

/// Gradients take the wider range, as in torchao and Transformer Engine.
ScaledMatrix gradient_in_fp8(const Tensor& dy) { return in_fp8(dy, at::kFloat8_e5m2); }

Tensors linear(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  const Tensor x = rows(call.in[0]);
  const Tensor weight = weight_matrix(call, 1);
  const Tensor bias =
      call.in.size() > 1 + count ? joined(call.in, 1 + count, count, -1).flatten() : Tensor();
  Tensor y;
  if (takes_fp8(call, x, weight)) {
    y = scaled_product(in_fp8(x), in_fp8(weight));
    if (bias.defined()) y.add_(bias);
  } else {
    y = bias.defined() ? at::addmm(bias, x, weight.t()) : at::mm(x, weight.t());
  }
  return by_projection(call, like_tokens(y, call.in[0]));
}

Tensors linear_grad(const KernelCall& call) {
  const size_t count = projections_of(call.op);
  const Tensor dy = rows(joined(call.in, 0, count, -1));
  const Tensor weight = weight_matrix(call, count);
  return {like_tokens(takes_fp8(call, dy, weight)
                          ? scaled_product(gradient_in_fp8(dy), in_fp8(weight.t()))
                          : at::mm(dy, weight),
                      call.in[0])};
}

/// The product goes straight into the accumulator. Only cuBLAS does that from 16 bits into 32.
Tensors linear_weight_grad(const KernelCall& call) {
  Tensor total = call.updates.size() == 1 ? call.updates[0][0] : adjoining(call.updates);
  if (!total.defined()) return reference(call);
  const Tensor dy = rows(joined(call.in, 0, call.updates.size(), -1)).t();
  const Tensor x = rows(call.in.back());
  if (takes_fp8(call, dy, x)) {
    total.add_(scaled_product(gradient_in_fp8(dy), in_fp8(x.t())));
  } else if (x.dtype() == total.dtype()) {
    total.addmm_(dy, x);
  } else if (x.is_cuda()) {
    at::addmm_out(total, total, dy, x, at::kFloat);
  } else {
    total.add_(at::mm(dy, x));
  }
  return {};
}

}  // namespace

ScaledMatrix in_fp8(const Tensor& x, at::ScalarType type) {
  const double largest = type == at::kFloat8_e5m2 ? 57'344 : 448;
  const auto [least, most] = at::aminmax(x);
  // Rounded to the type of `x`, in which a GPU's division reads it.
  const Tensor scale = (at::maximum(-least, most) / largest).clamp_min(1e-30);
  // cuBLAS reads both operands along the dimension that is summed.
  return {(x / scale).to(type, false, false, at::MemoryFormat::Contiguous), scale.to(at::kFloat)};
}

Tensor scaled_product(const ScaledMatrix& a, const ScaledMatrix& b) {
  return at::_scaled_mm(a.values, b.values.t(), a.scale, b.scale, /*bias=*/{}, /*scale_result=*/{},
                        at::kBFloat16);
}

void add_linear_kernels(KernelTable& table) {
  table[OpKind::linear] = linear;
  table[OpKind::linear_grad] = linear_grad;
  table[OpKind::linear_weight_grad] = linear_weight_grad;
}

}  // namespace meshwright
