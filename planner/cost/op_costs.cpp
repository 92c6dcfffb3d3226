#include "planner/cost/op_costs.h"

#include <algorithm>

#include "planner/cost/kernels.h"

namespace meshwright {
namespace {

/// The neighbouring layer or micro-batch computes for as long as this body does. The ops that run
/// beside it share that time by their bytes.
double cover_of_neighbour(const Body& body, const std::vector<OpCost>& op_costs, size_t index) {
  double seconds = 0;
  double bytes = 0;
  for (size_t i = 0; i < body.size(); ++i) {
    seconds += op_costs[i].seconds;
    if (body[i].variants[Variant::beside_others] && body[i].kind == body[index].kind) {
      bytes += op_costs[i].collective.bytes;
    }
  }
  return seconds * op_costs[index].collective.bytes / bytes;
}

double cover_of(const Body& body, const std::vector<OpCost>& op_costs, size_t index,
                const Gpu& gpu) {
  const Op& op = body[index];
  if (op.variants[Variant::beside_others]) return cover_of_neighbour(body, op_costs, index);
  if (op.kind == OpKind::copy || op.stream != Stream::model || is_transfer(op.kind) ||
      group_of(op) != Group::tp) {
    return 0;
  }
  double seconds = 0;
  size_t at = index + 1;
  for (; at < body.size(); ++at) {
    if (body[at].kind == OpKind::wait && handle_of(body[at]) == handle_of(op)) break;
    if (is_gemm(body[at].kind)) seconds += op_costs[at].seconds;
  }
  if (at == body.size()) return 0;
  const int64_t members = op.get<Collective>().members;
  if (op.variants[Variant::in_pieces]) {
    if (seconds > 0) return seconds;
    for (const size_t gemm : adjacent_gemms(body, index)) seconds += op_costs[gemm].seconds;
    // Of as many pieces as there are ranks, one has nothing beside it.
    return seconds * (1 - 1 / static_cast<double>(members));
  }
  if (seconds == 0) return 0;
  // NCCL at full speed takes multiprocessors from the GEMM.
  const double link = gpu.nvlink > 0 ? gpu.nvlink * gpu.constants.nvlink_efficiency
                                     : gpu.pcie * gpu.constants.pcie_efficiency;
  return std::min(
      seconds, gpu.constants.gemm_overlap * bytes_sent(op_costs[index].collective, members) / link);
}

/// What the host takes to issue a compute op.
double host_seconds(const Op& op, const Block& block, double launches, const Constants& constants) {
  if (op.variants[Variant::replayed] || launches == 0) return 0;
  if (op.variants[Variant::compiled]) return launches * constants.compiled_dispatch;
  if (op.variants[Variant::inference]) return launches * constants.inference_dispatch;
  if (op.variants[Variant::eager]) return launches * constants.eager_dispatch;
  // Transformer Engine's grouped GEMM prepares each expert's product on the host.
  const double groups = is_gemm(op.kind) ? gemm_of(op, block).groups : 1;
  // Both inputs of a narrow product are cast first.
  if (op.variants[Variant::in_fp8] || op.variants[Variant::in_fp4]) launches += 2;
  return constants.kernel_dispatch + (launches - 1) * constants.eager_dispatch +
         (groups - 1) * constants.group_dispatch;
}

}  // namespace

BlockCosts op_costs_of(const Block& block, const Gpu& gpu) {
  const KernelModel kernels(block, gpu);
  Storage storage(block);
  BlockCosts all{.resident = storage.resident()};
  for (const Entry entry : every<Entry>()) {
    const Body& body = block.bodies[entry];
    std::vector<OpCost>& op_costs = all.bodies[entry];
    op_costs.reserve(body.size());
    for (const Op& op : body) {
      const OpWork work = work_of(op, block);
      OpCost& op_cost = op_costs.emplace_back(OpCost{.footprint = storage.issue(op, work)});
      if (is_communication(op.kind)) {
        op_cost.collective = collective_call_of(op, block);
        op_cost.host = is_from_library(op) ? gpu.constants.collective_dispatch
                                           : gpu.constants.plain_collective_dispatch;
      } else {
        const auto [seconds, launches] = kernels.time_of(op, work);
        op_cost.seconds = seconds;
        op_cost.host = host_seconds(op, block, launches, gpu.constants);
      }
      // Optimizers and reducers handle many tensors in one call.
      if (block.sharded_state) op_cost.host = 0;
    }
    for (size_t i = 0; i < body.size(); ++i) {
      if (is_communication(body[i].kind)) op_costs[i].cover = cover_of(body, op_costs, i, gpu);
    }
  }
  return all;
}

}  // namespace meshwright
