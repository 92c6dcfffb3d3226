#include "planner/cluster/constants.h"

#include <string>

#include "planner/base/document.h"
#include "planner/base/field.h"
#include "planner/base/presets.h"

namespace meshwright {

void read_constants(Section& section, Constants& constants) {
  const auto seconds = [&](std::string_view key, double& value) {
    assign(value, section[key].quantity(Dimension::seconds, 0));
  };
  const auto share = [&](std::string_view key, double& value) {
    assign(value, section[key].number(0.001, 1));
  };
  const auto amount = [&](std::string_view key, double& value) {
    assign(value, section[key].number(0, 1e6));
  };
  seconds("kernel_launch", constants.kernel_launch);
  seconds("op_overhead", constants.op_overhead);
  share("memory_efficiency", constants.memory_efficiency);
  amount("extra_traffic", constants.extra_traffic);
  share("sustained_rate", constants.sustained_rate);
  assign(constants.speed_spread, section["speed_spread"].number(0, 1));
  amount("gemm_tail", constants.gemm_tail);
  amount("gemm_depth", constants.gemm_depth);
  share("fine_scale_rate", constants.fine_scale_rate);
  share("fp4_rate", constants.fp4_rate);
  amount("attention_tail", constants.attention_tail);
  amount("attention_depth", constants.attention_depth);
  amount("softmax_width", constants.softmax_width);
  share("flash2_backward_rate", constants.flash2_backward_rate);
  share("flash3_backward_rate", constants.flash3_backward_rate);
  seconds("kernel_dispatch", constants.kernel_dispatch);
  seconds("collective_dispatch", constants.collective_dispatch);
  share("overlap_slowdown", constants.overlap_slowdown);
  share("gemm_overlap", constants.gemm_overlap);
  share("allocator_fill", constants.allocator_fill);
  assign(constants.host_bandwidth, section["host_bandwidth"].quantity(Dimension::bandwidth, 1));
  seconds("collective_start", constants.collective_start);
  seconds("nvlink_hop", constants.nvlink_hop);
  seconds("pcie_hop", constants.pcie_hop);
  seconds("network_hop", constants.network_hop);
  share("nvlink_efficiency", constants.nvlink_efficiency);
  share("pcie_efficiency", constants.pcie_efficiency);
  share("network_efficiency", constants.network_efficiency);
  share("socket_share", constants.socket_share);
  seconds("local_chunk", constants.local_chunk);
  seconds("network_chunk", constants.network_chunk);
  amount("own_part_copy", constants.own_part_copy);
  share("copy_efficiency", constants.copy_efficiency);
}

const Constants& usual_constants() {
  static const Constants usual = [] {
    Findings findings;
    Section section({parse_document(std::string(constants_text())), "", 0, findings});
    Constants constants{};
    read_constants(section, constants);
    section.reject_unknown_keys();
    throw_if_errors(findings.diagnostics);
    return constants;
  }();
  return usual;
}

}  // namespace meshwright
