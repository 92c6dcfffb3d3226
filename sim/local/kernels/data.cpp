#include <stdexcept>

#include "planner/mesh/wiring_values.h"
#include "sim/local/kernels/reference.h"

namespace meshwright {
namespace {

/// A rank's samples of this step, from its `first`.
std::vector<Draw> draws_on(const Cohort& cohort, Rank rank, int64_t first, int64_t count) {
  const Layout& layout = cohort.job.layout;
  first += cohort.step * layout.micro_batch_size * layout.num_micro_batches;
  std::vector<Draw> draws;
  for (int64_t nth = first; nth < first + count; ++nth) {
    draws.push_back(cohort.is_oracle ? cohort.dataset.draw_of(nth)
                                     : cohort.dataset.draw_on(rank, nth));
  }
  return draws;
}

/// One for each column of the micro-batch, which has both branches of guidance unless `cfg` splits
/// them.
std::vector<Draw> columns_on(const KernelCall& call, Rank rank, int64_t columns) {
  const Cohort& cohort = call.cohort;
  const int64_t size = cohort.job.layout.micro_batch_size;
  std::vector<Draw> draws = draws_on(cohort, rank, call.micro_batch * size, size);
  draws.resize(columns);
  for (int64_t i = 0; i < columns; ++i) {
    draws[i] = draws[i % size];
    draws[i].conditional = i < size && cohort.mesh[Group::cfg].index_of(rank) == 0;
  }
  return draws;
}

/// One number for each rank.
template <class Of>
Tensor by_rank(const Cohort& cohort, Of of) {
  const Tensor values = at::empty({std::ssize(cohort.ranks)}, cohort.options({.on_host = true}));
  auto* next = values.data_ptr<float>();
  for (const Rank rank : cohort.ranks) *next++ = static_cast<float>(of(rank));
  return values.to(cohort.device, /*non_blocking=*/true);
}

}  // namespace

namespace kernels {

Tensors feed(const KernelCall& call) {
  const auto& [kind, tokens] = call.op.get<Feeding>();
  const Cohort& cohort = call.cohort;
  const bool ids = call.output().dtype == DType::int64;
  const Tensor values =
      at::empty(cohort.sizes(call.output()),
                cohort.options({.dtype = ids ? DType::int64 : DType::fp32, .on_host = true}));
  int64_t* id = ids ? values.data_ptr<int64_t>() : nullptr;
  float* real = ids ? nullptr : values.data_ptr<float>();
  const int64_t features = ids ? 0 : values.size(3);
  for (const Rank rank : cohort.ranks) {
    const std::vector<Draw> draws = columns_on(call, rank, values.size(2));
    for (const int64_t position : indices_on(tokens, cohort.mesh, rank)) {
      for (const Draw& draw : draws) {
        if (ids) *id++ = cohort.dataset.id(kind, draw, position);
        for (int64_t i = 0; i < features; ++i)
          *real++ = cohort.dataset.real(kind, draw, position, i);
      }
    }
  }
  return {call.in_output_type(values.to(cohort.device, /*non_blocking=*/true))};
}

Tensors count_targets(const KernelCall& call) {
  const Cohort& cohort = call.cohort;
  const auto& counting = call.op.get<Counting>();
  const int64_t size = cohort.job.layout.micro_batch_size;
  const int64_t batches = cohort.job.layout.num_micro_batches;
  return {by_rank(cohort, [&](Rank rank) {
    const std::vector<int64_t> positions = indices_on(counting.tokens, cohort.mesh, rank);
    int64_t count = 0;
    for (const Draw& draw : counting.whole_step
                                ? draws_on(cohort, rank, 0, size * batches)
                                : draws_on(cohort, rank, call.micro_batch * size, size)) {
      for (const int64_t position : positions) count += cohort.dataset.targets_at(draw, position);
    }
    return counting.whole_step ? count : std::max<int64_t>(count, 1) * batches;
  })};
}

Tensors wired(const KernelCall& call) {
  const Cohort& cohort = call.cohort;
  return {by_rank(cohort, [&](Rank rank) {
    return value_on(cohort.job.wiring, call.op.get<Wired>(), cohort.mesh, rank);
  })};
}

Tensors lengths(const KernelCall& call) {
  return call.constants([&] {
    Tensors each;
    for (const Slice& run : call.op.get<Runs>()) each.push_back(call.local(run.length, 1));
    return Tensors{at::stack(each, 1).to(call.output().on_host ? at::kCPU : call.cohort.device)};
  });
}

Tensors to_host(const KernelCall& call) { return {call.in[0].cpu().contiguous()}; }

Tensors same_lengths(const KernelCall& call) {
  if (call.in[0].ne(call.in[0].narrow(1, 0, 1)).any().item<bool>()) {
    throw std::runtime_error("the members of a ring hold different numbers of tokens");
  }
  return {};
}

}  // namespace kernels

}  // namespace meshwright
