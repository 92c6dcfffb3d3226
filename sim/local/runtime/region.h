#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/local/kernels/kernel.h"

namespace meshwright {

/// Takes work that reads and writes fixed buffers, and gives something that does it again. On a GPU
/// that is a CUDA graph.
using Recorder = std::function<std::function<void()>(const std::function<void()>& work)>;

/// The longest run of ops at the start of `ops` that are `replayed`, with the releases among them.
/// A single op is no region, since it takes one launch either way.
std::span<const Op> region_at(std::span<const Op> ops, const Block& block);

/// Forward compute between two collectives, prepared once and then replayed. It reads only buffers
/// of its own, into which each replay copies the inputs, weights too. So every block of a kind and
/// every micro-batch can share it, wherever a gather or an upload has put their weights.
class Region {
 public:
  Region(std::span<const Op> ops, const Block& block, Cohort& cohort, const KernelTable& kernels);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  [[nodiscard]] size_t size() const { return ops_.size(); }
  [[nodiscard]] const std::vector<ValueId>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<ValueId>& outputs() const { return outputs_; }
  /// The values from before the region that it frees.
  [[nodiscard]] const std::vector<ValueId>& released() const { return released_; }

  /// Op by op.
  [[nodiscard]] Tensors run(const Tensors& inputs) const;

  /// The first call prepares it.
  Tensors replay(const Tensors& inputs, const Recorder& recorder);

 private:
  std::span<const Op> ops_;
  const Block& block_;
  Cohort& cohort_;
  const KernelTable& kernels_;
  std::vector<ValueId> inputs_, outputs_, released_;

  Tensors fixed_inputs_, fixed_outputs_;
  std::function<void()> recorded_;
};

}  // namespace meshwright
