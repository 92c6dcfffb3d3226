#pragma once

namespace meshwright {

class Section;

// CONSTANT(name, how it is read). configs/constants.yaml has the value, the meaning and the source.
#define MESHWRIGHT_CONSTANTS(CONSTANT)         \
  CONSTANT(kernel_launch, seconds)             \
  CONSTANT(op_overhead, seconds)               \
  CONSTANT(memory_efficiency, share)           \
  CONSTANT(extra_traffic, amount)              \
  CONSTANT(sustained_rate, share)              \
  CONSTANT(power_exponent, amount)             \
  CONSTANT(speed_spread, fraction)             \
  CONSTANT(gemm_tail, amount)                  \
  CONSTANT(gemm_depth, amount)                 \
  CONSTANT(fine_scale_rate, share)             \
  CONSTANT(fp8_rate, share)                    \
  CONSTANT(fp4_rate, share)                    \
  CONSTANT(grouped_rate, share)                \
  CONSTANT(group_start, seconds)               \
  CONSTANT(attention_tail, amount)             \
  CONSTANT(attention_depth, amount)            \
  CONSTANT(softmax_width, amount)              \
  CONSTANT(flash2_backward_rate, share)        \
  CONSTANT(flash3_backward_rate, share)        \
  CONSTANT(decode_efficiency, share)           \
  CONSTANT(decode_start, seconds)              \
  CONSTANT(scan_rate, share)                   \
  CONSTANT(convolution_rate, share)            \
  CONSTANT(engine_step, seconds)               \
  CONSTANT(engine_request, seconds)            \
  CONSTANT(inference_dispatch, seconds)        \
  CONSTANT(compiled_dispatch, seconds)         \
  CONSTANT(plain_collective_dispatch, seconds) \
  CONSTANT(group_dispatch, seconds)            \
  CONSTANT(attention_backward_depth, amount)   \
  CONSTANT(roofline_knee, amount)              \
  CONSTANT(graph_launch, seconds)              \
  CONSTANT(engine_latency_share, share)        \
  CONSTANT(plain_traffic, amount)              \
  CONSTANT(plain_overhead, seconds)            \
  CONSTANT(narrow_gain, amount)                \
  CONSTANT(sync_stall, seconds)                \
  CONSTANT(attention_gain, amount)             \
  CONSTANT(kernel_dispatch, seconds)           \
  CONSTANT(eager_dispatch, seconds)            \
  CONSTANT(collective_dispatch, seconds)       \
  CONSTANT(host_bandwidth, bandwidth)          \
  CONSTANT(segment_waste, amount)              \
  CONSTANT(expandable_waste, amount)           \
  CONSTANT(cuda_context, bytes)                \
  CONSTANT(communicator_memory, bytes)         \
  CONSTANT(peer_memory, bytes)                 \
  CONSTANT(overlap_slowdown, share)            \
  CONSTANT(gemm_overlap, share)                \
  CONSTANT(collective_start, seconds)          \
  CONSTANT(nvlink_hop, seconds)                \
  CONSTANT(pcie_hop, seconds)                  \
  CONSTANT(network_hop, seconds)               \
  CONSTANT(nvlink_efficiency, share)           \
  CONSTANT(pcie_efficiency, share)             \
  CONSTANT(network_efficiency, share)          \
  CONSTANT(deepep_rate, share)                 \
  CONSTANT(socket_share, share)                \
  CONSTANT(local_chunk, seconds)               \
  CONSTANT(network_chunk, seconds)             \
  CONSTANT(own_part_copy, amount)              \
  CONSTANT(copy_efficiency, share)             \
  CONSTANT(train_error, amount)                \
  CONSTANT(denoise_error, amount)              \
  CONSTANT(serving_error, amount)              \
  CONSTANT(traffic_error, amount)              \
  CONSTANT(host_error, amount)                 \
  CONSTANT(gpu_error, amount)                  \
  CONSTANT(memory_error, fraction)

/// The cost model's constants, in seconds, in bytes or as ratios.
struct Constants {
#define MESHWRIGHT_MEMBER(name, kind) double name;
  MESHWRIGHT_CONSTANTS(MESHWRIGHT_MEMBER)
#undef MESHWRIGHT_MEMBER
};

/// Those of configs/constants.yaml.
const Constants& usual_constants();

/// Overwrites those that `section` has.
void read_constants(Section& section, Constants& constants);

}  // namespace meshwright
