#include "sim/local/runtime/region.h"

#include <algorithm>
#include <map>

namespace meshwright {
namespace {

bool contains(const std::vector<ValueId>& ids, ValueId id) {
  return std::ranges::find(ids, id) != ids.end();
}

/// With the same strides and alignment, by which libraries choose their kernels, and so the order
/// of their sums.
Tensor buffer_like(const Tensor& x) {
  constexpr int64_t kAlignment = 256;
  const int64_t offset = x.storage_offset() % kAlignment;
  int64_t last = offset;
  for (int64_t dim = 0; dim < x.dim(); ++dim) last += (x.size(dim) - 1) * x.stride(dim);
  return x.new_empty({last + 1}).as_strided(x.sizes(), x.strides(), offset);
}

bool has_fixed_shape(const Value& value) {
  return std::ranges::none_of(value.shape, &Size::depends_on_data);
}

}  // namespace

std::span<const Op> region_at(std::span<const Op> ops, const Block& block) {
  const auto replays = [&](const Op& op) {
    return op.variants[Variant::replayed] && has_fixed_shape(block.values[op.outputs[0]]);
  };
  if (!replays(ops.front())) return {};
  const std::span region(ops.begin(), std::ranges::find_if_not(ops, [&](const Op& op) {
                           return op.kind == OpKind::release || replays(op);
                         }));
  return std::ranges::count_if(region, replays) > 1 ? region : std::span<const Op>();
}

Region::Region(std::span<const Op> ops, const Block& block, Cohort& cohort,
               const KernelTable& kernels)
    : ops_(ops), block_(block), cohort_(cohort), kernels_(kernels) {
  for (const Op& op : ops) {
    for (const ValueId id : op.inputs) {
      if (op.kind == OpKind::release) {
        if (std::erase(outputs_, id) == 0) released_.push_back(id);
      } else if (!contains(outputs_, id) && !contains(inputs_, id)) {
        inputs_.push_back(id);
      }
    }
    outputs_.insert(outputs_.end(), op.outputs.begin(), op.outputs.end());
  }
}

Tensors Region::run(const Tensors& inputs) const {
  std::map<ValueId, Tensor> values;
  for (size_t i = 0; i < inputs.size(); ++i) values[inputs_[i]] = inputs[i];
  for (const Op& op : ops_) {
    if (op.kind == OpKind::release) {
      for (const ValueId id : op.inputs) values.erase(id);
      continue;
    }
    KernelCall call{op, block_, cohort_};
    for (const ValueId id : op.inputs) call.in.push_back(values.at(id));
    const Tensors results = kernels_[op.kind](call);
    for (size_t i = 0; i < op.outputs.size(); ++i) values[op.outputs[i]] = results.at(i);
  }
  Tensors outputs;
  for (const ValueId id : outputs_) outputs.push_back(values.at(id));
  return outputs;
}

Tensors Region::replay(const Tensors& inputs, const Recorder& recorder) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!recorded_) fixed_inputs_.push_back(buffer_like(inputs[i]));
    fixed_inputs_[i].copy_(inputs[i]);
  }
  if (!recorded_) {
    const auto work = [this] { fixed_outputs_ = run(fixed_inputs_); };
    recorded_ = recorder ? recorder(work) : work;
  }
  recorded_();
  Tensors outputs;
  for (const Tensor& output : fixed_outputs_) outputs.push_back(output.clone());
  return outputs;
}

}  // namespace meshwright
