#include <algorithm>

#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// Copies the selected runs out of `whole` or, if `back`, adds them into it.
Tensors copy_runs(const KernelCall& call, bool back) {
  const auto& [axis, runs, heads] = call.op.get<Selection>();
  const Cohort& cohort = call.cohort;
  const Tensor result = at::zeros(cohort.sizes(call.output()), call.in[0].options());
  const int64_t dim = axis == kFeatureDim ? -1 : axis + 1;
  const auto by_head = [&](const Tensor& x) {
    return heads > 1 ? x.unflatten(-1, {heads, -1}) : x;
  };
  const bool all_alike = std::ranges::none_of(
      runs, [](const Slice& run) { return run.offset.varies_over() || run.length.varies_over(); });
  const int64_t together = all_alike ? result.size(0) : 1;
  for (int64_t row = 0; row < result.size(0); row += together) {
    const Tensor whole = by_head(back ? result : call.in[0]).narrow(0, row, together);
    const Tensor part = by_head(back ? call.in[0] : result).narrow(0, row, together);
    int64_t done = 0;
    for (const Slice& run : runs) {
      const int64_t offset = run.offset.on(cohort.mesh, cohort.ranks[row]);
      const int64_t length = run.length.on(cohort.mesh, cohort.ranks[row]);
      const int64_t first = std::max<int64_t>(offset, 0);
      if (const int64_t count = std::min(offset + length, whole.size(dim)) - first; count > 0) {
        const Tensor there = whole.narrow(dim, first, count);
        const Tensor here = part.narrow(dim, done + first - offset, count);
        back ? there.add_(here) : here.copy_(there);
      }
      done += length;
    }
  }
  return {result};
}

}  // namespace

namespace kernels {

Tensors repeat_heads(const KernelCall& call) {
  const int64_t copies = call.cohort.sizes(call.output()).back() / call.in[0].size(-1);
  const Tensor heads = call.in[0].unflatten(-1, {-1, call.op.get<Heads>().head_dim});
  return {heads.repeat_interleave(copies, 3).flatten(3)};
}

Tensors sum_heads(const KernelCall& call) {
  const int64_t head_dim = call.op.get<Heads>().head_dim;
  const int64_t heads = call.cohort.sizes(call.output()).back() / head_dim;
  return {call.in[0].unflatten(-1, {heads, -1, head_dim}).sum(4).flatten(3)};
}

Tensors stack_heads(const KernelCall& call) {
  const Tensor parts = call.in[0].unflatten(-1, {call.op.get<Count>().value, -1});
  return {parts.movedim(3, 1).flatten(1, 2).contiguous()};
}

Tensors unstack_heads(const KernelCall& call) {
  const Tensor parts = call.in[0].unflatten(1, {call.op.get<Count>().value, -1});
  return {parts.movedim(1, 3).flatten(3).contiguous()};
}

Tensors reshape(const KernelCall& call) {
  const std::vector<int64_t> to = call.cohort.sizes(call.output());
  const Tensor by_sample = call.in[0].transpose(1, 2).reshape({to[0], to[2], to[1], to[3]});
  return {by_sample.transpose(1, 2).clone(at::MemoryFormat::Contiguous)};
}

Tensors select(const KernelCall& call) { return copy_runs(call, false); }

Tensors place(const KernelCall& call) { return copy_runs(call, true); }

Tensors own_part(const KernelCall& call) {
  const auto& over = call.op.get<Collective>();
  const Tensors& index = call.constants([&] {
    const Tensor member = call.local(LocalInt(over.group, over.members, std::identity{}), 1);
    return Tensors{at::arange(member.size(0), member.options()), member};
  });
  return {call.in[0].unflatten(1, {over.members, -1}).index({index[0], index[1]})};
}

}  // namespace kernels

}  // namespace meshwright
