#include "planner/cost/op_costs.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include <boost/container/flat_map.hpp>

#include "planner/cost/kernels.h"

namespace meshwright {
namespace {

/// A program has Q, K and V, or gate and up, as projections of their own. This finds the GEMMs of a
/// body that are one in a stack that fuses them, and the sums of their input gradients, which that
/// GEMM makes for nothing.
class Fusions {
 public:
  Fusions(const Block& block, const Body& body) : block_(block) {
    for (const Op& op : block.bodies[Entry::forward]) {
      if (is_gemm(op.kind)) input_of_[op.inputs[1]] = op.inputs[0];
    }
    for (const Op& op : body) {
      if (is_gemm(op.kind)) {
        weights_[family_of(op)] += expected_elements(weight_of(op).shape);
        if (is_input_gradient(op.kind)) partial_of_.emplace(op.outputs[0], family_of(op));
      } else if (is_free_sum(op)) {
        partial_of_.emplace(op.outputs[0], partial_of_.at(op.inputs[0]));
      }
    }
  }

  [[nodiscard]] double share_of(const Op& op) const {
    return is_gemm(op.kind) ? expected_elements(weight_of(op).shape) / weights_.at(family_of(op))
                            : 1;
  }

  [[nodiscard]] bool is_free_sum(const Op& op) const {
    if (op.kind != OpKind::add) return false;
    const auto one = partial_of_.find(op.inputs[0]);
    const auto other = partial_of_.find(op.inputs[1]);
    return one != partial_of_.end() && other != partial_of_.end() && one->second == other->second;
  }

 private:
  /// The kind of product, the projections' input, and whether their weights are trained.
  using Family = std::tuple<OpKind, ValueId, bool>;

  static bool is_input_gradient(OpKind kind) {
    return kind == OpKind::linear_grad || kind == OpKind::grouped_linear_grad;
  }

  [[nodiscard]] const Value& weight_of(const Op& op) const {
    return block_.values[op.updates.empty() ? op.inputs[1] : op.updates[0]];
  }

  [[nodiscard]] Family family_of(const Op& op) const {
    return {op.kind, op.updates.empty() ? input_of_.at(op.inputs[1]) : op.inputs[1],
            is_trained(block_, weight_of(op))};
  }

  const Block& block_;
  boost::container::flat_map<ValueId, ValueId> input_of_;
  boost::container::flat_map<Family, double> weights_;
  boost::container::flat_map<ValueId, Family> partial_of_;
};

/// The GEMMs that a `tp` collective feeds or is fed by, which a stack may cut into pieces and run
/// beside it (Wang et al., ASPLOS 2023). Without that, a backward pass can still gather an input
/// beside its gradient, and reduce that beside the weights' gradient, which takes as long.
double cover_of(const Body& body, const std::vector<OpCost>& op_costs, size_t index, const Gpu& gpu,
                const Runtime& runtime) {
  const Op& collective = body[index];
  if (group_of(collective) != Group::tp || collective.inputs.empty()) return 0;
  const bool gathers = collective.kind == OpKind::all_gather;
  ValueIds values{gathers ? collective.outputs[0] : collective.inputs[0]};
  std::optional<OpKind> kind;
  double seconds = 0;
  for (size_t distance = 1; distance < (gathers ? body.size() - index : index + 1); ++distance) {
    const size_t at = gathers ? index + distance : index - distance;
    const Op& op = body[at];
    const auto& ends = gathers ? op.inputs : op.outputs;
    if (std::ranges::find_first_of(ends, values) == ends.end()) continue;
    if (op.kind == OpKind::add && !gathers) {
      values.insert(values.end(), op.inputs.begin(), op.inputs.end());
    } else if (is_gemm(op.kind) && kind.value_or(op.kind) == op.kind) {
      kind = op.kind;
      seconds += op_costs[at].seconds;
    }
  }
  const int64_t members = collective.get<Collective>().members;
  const bool backward = kind == (gathers ? OpKind::linear_weight_grad : OpKind::linear_grad);
  if (runtime.overlap_tp) {
    // Of as many pieces as there are ranks, one has nothing beside it.
    return backward ? seconds : seconds * (1 - 1 / static_cast<double>(members));
  }
  if (!backward || !runtime.overlap_tp_backward) return 0;
  // Those pieces move by copy engines. NCCL at full speed takes multiprocessors from the GEMM.
  const double link = gpu.nvlink > 0 ? gpu.nvlink * gpu.constants.nvlink_efficiency
                                     : gpu.pcie * gpu.constants.pcie_efficiency;
  return std::min(
      seconds, gpu.constants.gemm_overlap * bytes_sent(op_costs[index].collective, members) / link);
}

/// A bias has no kernel of its own where another can take it along: LayerNorm's backward pass sums
/// both of its weights' gradients, and a fused stack adds a bias with the residual.
bool rides_along(const Op& op, const Body& body, const Runtime& runtime) {
  if (op.kind == OpKind::vector_weight_grad) {
    return std::ranges::any_of(body, [&](const Op& other) {
      return other.kind == OpKind::norm_weight_grad && other.inputs[0] == op.inputs[0];
    });
  }
  return op.kind == OpKind::add && runtime.fused_kernels &&
         std::ranges::any_of(body, [&](const Op& other) {
           return other.kind == OpKind::vector && other.outputs[0] == op.inputs[1];
         });
}

/// Projections of one input share its cast to fp8.
bool is_first_product(const Op& op, const Body& body) {
  return is_gemm(op.kind) && std::none_of(body.data(), &op, [&](const Op& other) {
           return other.kind == op.kind && other.inputs[0] == op.inputs[0];
         });
}

/// A replayed region is one call from the host, however many kernels it has.
bool is_replayed(const Op& op, const Runtime& runtime) {
  return runtime.compile_regions && op.kind > OpKind::minimize && op.kind < OpKind::fill;
}

}  // namespace

BlockCosts op_costs_of(const Block& block, const Gpu& gpu, const Runtime& runtime,
                       Dropout dropout) {
  const KernelModel kernels(block, gpu, runtime);
  const Storage storage(block, runtime, dropout);
  BlockCosts all{.resident = storage.resident()};
  for (const Entry entry : every<Entry>()) {
    const Body& body = block.bodies[entry];
    if (body.empty()) continue;
    std::optional<Fusions> fusions;
    if (runtime.fused_projections && !block.buckets.empty()) fusions.emplace(block, body);
    std::vector<OpCost>& op_costs = all.bodies[entry];
    op_costs.reserve(body.size());
    for (const Op& op : body) {
      OpCost& op_cost = op_costs.emplace_back(OpCost{.footprint = storage.footprint_of(op)});
      if (is_communication(op.kind)) {
        op_cost.collective = collective_call_of(op, block, runtime);
        op_cost.host = gpu.constants.collective_dispatch;
      } else if (!rides_along(op, body, runtime) && !(fusions && fusions->is_free_sum(op))) {
        const double share = fusions ? fusions->share_of(op) : 1;
        const KernelTime work = kernels.work_of(op, share);
        op_cost.seconds = work.seconds;
        if (runtime.matmul_dtype == MatmulType::fp8 && (share < 1 || is_first_product(op, body))) {
          op_cost.seconds += share * kernels.fp8_cast_seconds(op, share);
        }
        op_cost.host = is_replayed(op, runtime) ? 0 : work.launches * gpu.constants.kernel_dispatch;
      }
      // Optimizers and reducers handle many tensors in one call.
      if (block.sharded_state) op_cost.host = 0;
    }
    for (size_t i = 0; i < body.size(); ++i) {
      if (is_communication(body[i].kind))
        op_costs[i].cover = cover_of(body, op_costs, i, gpu, runtime);
    }
  }
  return all;
}

}  // namespace meshwright
