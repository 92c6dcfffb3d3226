# The constants of the cost model (docs/accuracy.md). A GPU's preset or a plan's `cluster.gpu` may
# set any of them. "aiconfigurator" means a fit to NVIDIA's benchmarks of A100, H100, H200 and B200
# in ai-dynamo/aiconfigurator, and "runs" a fit to published training runs by tests/accuracy/fit.py.

# Kernels
kernel_launch: 3us         # what the device adds to each kernel; aiconfigurator
op_overhead: 11us          # the small kernels that a framework puts around an op; runs
memory_efficiency: 0.8     # share of the memory's bandwidth that a kernel reaches; aiconfigurator
extra_traffic: 0.31        # the bytes of a framework's casts, copies and dropout, over a pointwise op's; runs
sustained_rate: 0.85       # share of a benchmark's FLOP rate that a long step keeps; an estimate
speed_spread: 0.021        # standard deviation of the GPUs' speeds; runs
gemm_tail: 0.2             # waves of tiles that a GEMM leaves idle; aiconfigurator
gemm_depth: 160            # a tile's start and end, as so much more of `k`; aiconfigurator
fine_scale_rate: 0.93      # the FLOP rate of fp8 with scales for rows or blocks, over that with one; aiconfigurator
fp4_rate: 0.74             # share of its peak that fp4 reaches, over the share that bf16 does; aiconfigurator's B200
attention_tail: 0.8        # as for a GEMM; aiconfigurator
attention_depth: 300       # as for a GEMM, in keys; aiconfigurator
softmax_width: 95          # the softmax of a score, as so many more features of its two products; runs
flash2_backward_rate: 0.62 # the backward pass's FLOP rate over the forward's; runs
flash3_backward_rate: 0.93 # the same; runs

# The host
kernel_dispatch: 76us      # a framework's time for one kernel, through Python and autograd; runs
collective_dispatch: 196us # the same for a collective; runs
host_bandwidth: 25GB/s     # of the CPU's memory, for each rank that updates weights there; an estimate

# Memory
segment_waste: 0.2
expandable_waste: 0.03
cuda_context: 1.05GiB
communicator_memory: 0.3GiB
peer_memory: 0.4GiB
power_exponent: 0.5
inference_dispatch: 12us
compiled_dispatch: 12us
plain_collective_dispatch: 60us
group_dispatch: 30us
attention_backward_depth: 300
roofline_knee: 0.1
graph_launch: 2us
engine_latency_share: 0.4
piece_overlap: 1
plain_traffic: 0.1
plain_overhead: 1us
narrow_gain: 1
spare_a: 0
spare_b: 0
fp8_rate: 1
grouped_rate: 1
group_start: 0us
decode_efficiency: 0.8
decode_start: 3us
scan_rate: 1
convolution_rate: 1
engine_step: 0us
engine_request: 0us
eager_dispatch: 10us
all_to_all_rate: 1
deepep_rate: 0.8
train_error: 0.1
denoise_error: 0.14
serving_error: 0.2
traffic_error: 0.4
host_error: 0.5
gpu_error: 0.2
memory_error: 0.1

# Collectives
overlap_slowdown: 0.13     # share of its time that an exchange takes from compute beside it; runs
gemm_overlap: 0.68         # share of an NVLink collective that a GEMM beside it hides; runs
collective_start: 6us      # aiconfigurator; NCCL's own model has 6.6
nvlink_hop: 0.75us         # one step of a ring; aiconfigurator
pcie_hop: 2.5us            # NCCL's own model (src/graph/tuning.cc, LL128)
network_hop: 8us           # boeschf/nccl-benchmark-on-alps-2025, 2 to 256 nodes
nvlink_efficiency: 0.83    # share of a link's rate that large messages reach; aiconfigurator
pcie_efficiency: 0.6       # an estimate
network_efficiency: 0.81   # runs; nccl-tests on an idle fabric reaches 0.83 to 0.96
socket_share: 0.5          # of the PCIe rate, between CPU sockets; NCCL assumes 10 to 40 GB/s
local_chunk: 14us          # fixed cost of a pipelined message's chunks in a node; aiconfigurator
network_chunk: 50us        # the same across nodes; published runs give 10 to 140
own_part_copy: 0.3         # a rank's pass over its own part, in steps of the ring; aiconfigurator
copy_efficiency: 0.8       # share of the PCIe rate that a pinned copy reaches; an estimate
