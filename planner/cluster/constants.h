#pragma once

namespace meshwright {

class Section;

/// The cost model's constants, in seconds or as ratios. configs/constants.yaml has the value,
/// the meaning and the source of each.
struct Constants {
  double kernel_launch;
  double op_overhead;
  double memory_efficiency;
  double extra_traffic;
  double sustained_rate;
  double speed_spread;
  double gemm_tail;
  double gemm_depth;
  double fine_scale_rate;
  double fp4_rate;
  double attention_tail;
  double attention_depth;
  double softmax_width;
  double flash2_backward_rate;
  double flash3_backward_rate;
  double kernel_dispatch;
  double collective_dispatch;
  double overlap_slowdown;
  double gemm_overlap;
  double allocator_fill;
  double host_bandwidth;
  double collective_start;
  double nvlink_hop;
  double pcie_hop;
  double network_hop;
  double nvlink_efficiency;
  double pcie_efficiency;
  double network_efficiency;
  double socket_share;
  double local_chunk;
  double network_chunk;
  double own_part_copy;
  double copy_efficiency;
};

/// Those of configs/constants.yaml.
const Constants& usual_constants();

/// Overwrites those that `section` has.
void read_constants(Section& section, Constants& constants);

}  // namespace meshwright
