#include "sim/local/kernels/kernel.h"

#include <stdexcept>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

Tensors refuse_opaque(const KernelCall& call) {
  throw std::invalid_argument("`" + call.op.get<Opaque>().name +
                              "` is an opaque op, which can be costed but not run");
}

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
KernelFunction* reference_kernel(OpKind kind) {
  switch (kind) {
    case OpKind::feed: return kernels::feed;
    case OpKind::count_targets: return kernels::count_targets;
    case OpKind::wired: return kernels::wired;
    case OpKind::lengths: return kernels::lengths;
    case OpKind::to_host: return kernels::to_host;
    case OpKind::same_lengths: return kernels::same_lengths;
    case OpKind::choose: return kernels::choose;
    case OpKind::route: return kernels::route;
    case OpKind::route_grad: return kernels::route_grad;
    case OpKind::sort_routes: return kernels::sort_routes;
    case OpKind::regroup: return kernels::regroup;
    case OpKind::pick_rows: return kernels::pick_rows;
    case OpKind::add_rows: return kernels::add_rows;
    case OpKind::linear: return kernels::linear;
    case OpKind::linear_grad: return kernels::linear_grad;
    case OpKind::linear_weight_grad: return kernels::linear_weight_grad;
    case OpKind::grouped_linear: return kernels::grouped_linear;
    case OpKind::grouped_linear_grad: return kernels::grouped_linear_grad;
    case OpKind::grouped_weight_grad: return kernels::grouped_weight_grad;
    case OpKind::vector: return kernels::vector;
    case OpKind::vector_weight_grad: return kernels::vector_weight_grad;
    case OpKind::embed: return kernels::embed;
    case OpKind::embed_weight_grad: return kernels::embed_weight_grad;
    case OpKind::norm: return kernels::norm;
    case OpKind::norm_grad: return kernels::norm_grad;
    case OpKind::norm_weight_grad: return kernels::norm_weight_grad;
    case OpKind::norm_and_gate:
    case OpKind::gate_and_norm: return kernels::gated_norm;
    case OpKind::norm_and_gate_grad:
    case OpKind::gate_and_norm_grad: return kernels::gated_norm_grad;
    case OpKind::rotate: return kernels::rotate;
    case OpKind::attention: return kernels::attention;
    case OpKind::attention_grad: return kernels::attention_grad;
    case OpKind::sink_grad: return kernels::sink_grad;
    case OpKind::merge: return kernels::merge;
    case OpKind::store: return kernels::store;
    case OpKind::head_linear: return kernels::head_linear;
    case OpKind::own_routes: return kernels::own_routes;
    case OpKind::convolve: return kernels::convolve;
    case OpKind::convolve_grad: return kernels::convolve_grad;
    case OpKind::delta_rule: return kernels::delta_rule;
    case OpKind::delta_rule_grad: return kernels::delta_rule_grad;
    case OpKind::selective_scan: return kernels::selective_scan;
    case OpKind::selective_scan_grad: return kernels::selective_scan_grad;
    case OpKind::repeat_heads: return kernels::repeat_heads;
    case OpKind::sum_heads: return kernels::sum_heads;
    case OpKind::stack_heads: return kernels::stack_heads;
    case OpKind::unstack_heads: return kernels::unstack_heads;
    case OpKind::reshape: return kernels::reshape;
    case OpKind::select: return kernels::select;
    case OpKind::place: return kernels::place;
    case OpKind::own_part: return kernels::own_part;
    case OpKind::add: return kernels::add;
    case OpKind::multiply: return kernels::multiply;
    case OpKind::scale: return kernels::scale;
    case OpKind::swiglu: return kernels::swiglu;
    case OpKind::swiglu_grad: return kernels::swiglu_grad;
    case OpKind::activate: return kernels::activate;
    case OpKind::activate_grad: return kernels::activate_grad;
    case OpKind::mix: return kernels::mix;
    case OpKind::sinkhorn: return kernels::sinkhorn;
    case OpKind::sinkhorn_grad: return kernels::sinkhorn_grad;
    case OpKind::logit_stats: return kernels::logit_stats;
    case OpKind::logit_stats_grad: return kernels::logit_stats_grad;
    case OpKind::cross_entropy: return kernels::cross_entropy;
    case OpKind::cross_entropy_grad: return kernels::cross_entropy_grad;
    case OpKind::squared_error: return kernels::squared_error;
    case OpKind::squared_error_grad: return kernels::squared_error_grad;
    case OpKind::fill: return kernels::fill;
    case OpKind::reserve: return kernels::reserve;
    case OpKind::cast: return kernels::cast;
    case OpKind::accumulate:
    case OpKind::minimize: return kernels::accumulate;
    case OpKind::divide: return kernels::divide;
    case OpKind::sum_squares: return kernels::sum_squares;
    case OpKind::clip: return kernels::clip;
    case OpKind::adamw: return kernels::adamw;
    case OpKind::opaque: return refuse_opaque;
    // The interpreter and the communicator run the rest.
    case OpKind::take:
    case OpKind::give:
    case OpKind::release:
    case OpKind::wait:
    case OpKind::probe:
    case OpKind::vary:
    case OpKind::all_reduce:
    case OpKind::all_gather:
    case OpKind::reduce_scatter:
    case OpKind::all_to_all:
    case OpKind::exchange_rows:
    case OpKind::shift:
    case OpKind::copy:
    case OpKind::send:
    case OpKind::receive: break;
  }
  return nullptr;
}
#pragma GCC diagnostic pop

}  // namespace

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
  // A copy from the host would hold a GPU up, and could not be part of a CUDA graph.
  if (cohort.ranks.size() == 1) {
    return at::full(std::vector<int64_t>(dims, 1), value.on(cohort.mesh, cohort.ranks.front()),
                    cohort.options({.dtype = DType::int64}));
  }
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

Tensor joined(const Tensors& tensors, size_t first, size_t count, int64_t dim) {
  return count == 1 ? tensors[first] : at::cat(at::TensorList(tensors).slice(first, count), dim);
}

Tensors by_projection(const KernelCall& call, const Tensor& product) {
  if (call.op.outputs.size() == 1) return {product};
  Tensors results;
  int64_t first = 0;
  for (size_t i = 1; i <= call.op.outputs.size(); ++i) {
    results.push_back(product.narrow(-1, first, call.in[i].size(-2)).contiguous());
    first += call.in[i].size(-2);
  }
  return results;
}

const KernelTable& reference_kernels() {
  static const KernelTable table = [] {
    KernelTable all;
    for (const OpKind kind : every<OpKind>()) all[kind] = reference_kernel(kind);
    return all;
  }();
  return table;
}

}  // namespace meshwright
