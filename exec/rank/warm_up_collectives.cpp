#include "exec/rank/warm_up_collectives.h"

#include <algorithm>
#include <utility>

#include <c10/util/accumulate.h>

namespace meshwright {
namespace {

/// With a leading dimension for the one rank.
std::vector<int64_t> local_sizes(const Shape& shape) {
  std::vector<int64_t> sizes{1};
  for (const Size& size : shape) sizes.push_back(size.bound().largest());
  return sizes;
}

/// Like an activation, with whichever dimension is cut a multiple of the members.
Shape source_shape(const Op& op, int64_t elements) {
  if (is_transfer(op.kind)) return {elements};
  const auto& over = op.get<Collective>();
  Shape shape{1, ceil_div(elements, over.members), 1};
  if (op.kind != OpKind::all_gather)
    shape[over.split_dim] = shape[over.split_dim].scaled(over.members);
  return shape;
}

}  // namespace

WarmUpCollective::WarmUpCollective(Op op, const Mesh& mesh, Rank rank, int64_t elements,
                                   const at::TensorOptions& options)
    : op_(std::move(op)), id_(communicator_of(op_, mesh, rank)) {
  const Shape shape = source_shape(op_, elements);
  source_ = at::zeros(local_sizes(shape), options);
  result_sizes_ = local_sizes(
      is_transfer(op_.kind) ? shape : result_shape(op_.kind, op_.get<Collective>(), shape));
}

std::unique_ptr<Work> WarmUpCollective::start(Communicator& communicator) const {
  return communicator.start({op_, id_, op_.kind == OpKind::receive ? Tensor() : source_,
                             result_sizes_, source_.options()});
}

int64_t WarmUpCollective::bytes() const {
  return std::max(source_.numel(), c10::multiply_integers(result_sizes_)) * source_.element_size();
}

Op collective_op(OpKind kind, Group group, int64_t members) {
  Op op{.kind = kind, .attributes = Collective{group, members}};
  if (kind == OpKind::all_reduce) op.updates = {0};
  return op;
}

}  // namespace meshwright
