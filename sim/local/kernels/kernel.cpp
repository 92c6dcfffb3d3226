#include "sim/local/kernels/kernel.h"

namespace meshwright {

at::ScalarType scalar_type(DType dtype) {
  constexpr EnumTable<DType, at::ScalarType> kTypes{
      {at::kBFloat16, at::kHalf, at::kFloat, at::kLong}};
  return kTypes[dtype];
}

std::vector<int64_t> Cohort::sizes(const Value& value) const {
  std::vector<int64_t> sizes = sizes_on(value.shape, mesh, ranks.front());
  sizes.insert(sizes.begin(), std::ssize(ranks));
  return sizes;
}

at::TensorOptions Cohort::options(const Value& value) const {
  const at::TensorOptions typed(scalar_type(value.dtype));
  return value.on_host ? typed.pinned_memory(device.is_cuda()) : typed.device(device);
}

int64_t rows_for(const Tensor& counts) {
  return std::max<int64_t>(1, counts.sum(1).max().item<int64_t>());
}

Tensor KernelCall::local(const LocalInt& value, int64_t dims) const {
  std::vector<int64_t> values;
  values.reserve(cohort.ranks.size());
  for (const Rank rank : cohort.ranks) values.push_back(value.on(cohort.mesh, rank));
  std::vector<int64_t> sizes(dims, 1);
  sizes.front() = -1;
  return at::tensor(values, cohort.options({.dtype = DType::int64})).view(sizes);
}

std::pair<Tensor, Tensor> KernelCall::in_window(const Tensor& ids) const {
  const Slice& slice = op.get<Window>().slice;
  const Tensor index = ids - constants([&] { return Tensors{local(slice.offset, ids.dim())}; })[0];
  const Tensor safe = index.clamp(0, slice.length.on(cohort.mesh, cohort.ranks.front()) - 1);
  return {safe, safe == index};
}

const KernelTable& reference_kernels() {
  static const KernelTable kernels = [] {
    KernelTable table;
    add_data_kernels(table);
    add_linear_kernels(table);
    add_pointwise_kernels(table);
    add_norm_kernels(table);
    add_rearranging_kernels(table);
    add_rotary_kernels(table);
    add_routing_kernels(table);
    add_attention_kernels(table);
    add_loss_kernels(table);
    add_optimizer_kernels(table);
    return table;
  }();
  return kernels;
}

}  // namespace meshwright
