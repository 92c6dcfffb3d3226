// The work of the scans, as flash-linear-attention (chunk_gated_delta_rule) and mamba_ssm
// (mamba_chunk_scan_combined) do it: several kernels that hand on, among other things, the state at
// the start of each chunk. Neither saves those states; the backward pass computes them again.
// Figures are for one token of one head.

#include <algorithm>

#include "planner/ir/op_work.h"

namespace meshwright {
namespace {
namespace scan_work {

constexpr double kWide = bytes_of(DType::fp32);

struct Sizes {
  double rows;     ///< Tokens × samples × heads.
  double sharing;  ///< Heads that have the same keys.
  double key, value, chunk;
  double each;       ///< Bytes of an element.
  bool is_one_step;  ///< Decoding: one kernel reads the state and writes it back.

  [[nodiscard]] double state() const { return key * value; }
};

/// `first` is the place of the queries among the inputs.
Sizes sizes_of(const Op& op, const Block& block, size_t first) {
  const auto features = [&](size_t index) {
    return block.values[op.inputs.at(first + index)].shape.at(kFeatureDim).expected();
  };
  const Value& steps = block.values[op.inputs.at(first + 3)];
  const auto& recurrence = op.get<Recurrence>();
  const auto key = static_cast<double>(recurrence.key_dim);
  const double tokens = steps.shape.at(kTokenDim).expected();
  return {expected_elements(steps.shape),
          features(3) * key / features(1),
          key,
          features(2) / features(3),
          std::min(tokens, static_cast<double>(std::max<int64_t>(1, recurrence.chunk))),
          static_cast<double>(bytes_of(steps.dtype)),
          tokens == 1};
}

/// Within a chunk, keys with keys, queries with keys, and the inverse with keys, with values and
/// with what is written; then the state with keys and with queries, and its update.
double delta_flops(const Sizes& sizes) {
  return 2 * (sizes.chunk * (3 * sizes.key + 2 * sizes.value) + 3 * sizes.state());
}

/// W, U, the written values and the chunk's state.
double delta_temporaries(const Sizes& sizes) {
  return sizes.each * (sizes.key + 2 * sizes.value + sizes.state() / sizes.chunk);
}

/// C with B once for a group, and that with x; then the state with C, and its update.
double mamba_flops(const Sizes& sizes) {
  return 2 * (sizes.chunk * (sizes.key / sizes.sharing + sizes.value) + 2 * sizes.state());
}

/// The steps and their sums, the product of C and B, and what each chunk adds to the state, in
/// fp32; and the state at its start.
double mamba_temporaries(const Sizes& sizes) {
  return kWide * (2 + sizes.chunk / sizes.sharing) +
         (kWide + sizes.each) * sizes.state() / sizes.chunk;
}

/// Each temporary is written once, and read once. `others` is any traffic besides.
OpWork in_kernels(const Op& op, const Block& block, const Sizes& sizes, double launches,
                  double flops, double temporaries, double others) {
  OpWork work = work_rule::streaming(op, block);
  work.flops = sizes.rows * flops;
  // The real kernels update a state in place, and the `store` that follows has that traffic.
  if (op.outputs.size() == 2) work.bytes -= 2 * expected_bytes(block.values[op.outputs[1]]);
  if (sizes.is_one_step) return work;
  work.launches = launches;
  work.temporary_bytes = sizes.rows * (2 * temporaries + others);
  work.workspace = sizes.rows * temporaries;
  return work;
}

}  // namespace scan_work
}  // namespace

namespace work_rule {

// It saves queries and keys of unit length for each head of values, the inverse, and the decays.
// Three kernels read the keys again, and the matrix to invert passes through memory in fp32.
OpWork delta_rule(const Op& op, const Block& block) {
  using namespace scan_work;
  const Sizes sizes = sizes_of(op, block, 0);
  const double saved = sizes.each * (2 * sizes.key + sizes.chunk) + 3 * kWide;
  const double others = 2 * saved + 3 * sizes.each * sizes.key + 2 * kWide * sizes.chunk;
  OpWork work =
      in_kernels(op, block, sizes, 8, delta_flops(sizes), delta_temporaries(sizes), others);
  if (op.outputs.size() == 1) work.saved = sizes.rows * saved;
  return work;
}

// Two products for each of the forward pass, and about half of those again. Each temporary has a
// gradient, and each of six kernels reads keys and values.
OpWork delta_rule_grad(const Op& op, const Block& block) {
  using namespace scan_work;
  const Sizes sizes = sizes_of(op, block, 1);
  return in_kernels(op, block, sizes, 10, 2.5 * delta_flops(sizes), 2 * delta_temporaries(sizes),
                    6 * sizes.each * (2 * sizes.key + sizes.value));
}

// x is read for the states, and again for the result.
OpWork selective_scan(const Op& op, const Block& block) {
  using namespace scan_work;
  const Sizes sizes = sizes_of(op, block, 0);
  return in_kernels(op, block, sizes, 5, mamba_flops(sizes), mamba_temporaries(sizes),
                    sizes.each * sizes.value);
}

// Four kernels of the forward pass and eight more, which read x or dy eight more times.
OpWork selective_scan_grad(const Op& op, const Block& block) {
  using namespace scan_work;
  const Sizes sizes = sizes_of(op, block, 1);
  return in_kernels(op, block, sizes, 12, 2.5 * mamba_flops(sizes), 2 * mamba_temporaries(sizes),
                    8 * sizes.each * sizes.value);
}

}  // namespace work_rule

}  // namespace meshwright
