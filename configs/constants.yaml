# The constants of the cost model (docs/accuracy.md). A GPU's preset or a plan's `cluster.gpu` may
# set any of them. "fit", here and in the presets, means that tests/accuracy/fit.py writes it.

# Kernels
kernel_launch: 4.15us  # what the device adds to each kernel; fit
memory_efficiency: 0.896  # share of the memory's bandwidth that a kernel reaches; fit
gemm_tail: 0.192  # waves of tiles that a GEMM leaves idle; fit
gemm_depth: 160  # a tile's start and end, as so much more of `k`; fit
roofline_knee: 0.164  # what a GEMM loses where its arithmetic and its traffic take equally long; fit
fp8_rate: 0.78  # share of its peak that fp8 reaches, over the share that bf16 does; fit
fine_scale_rate: 1  # the rate of fp8 with scales for rows or blocks, over that with one; fit
fp4_rate: 0.6  # as `fp8_rate`; the B200's, rounded
grouped_rate: 0.753  # the rate of one kernel for many experts, over that of a plain GEMM; fit
group_start: 0.204us  # what that kernel adds for each expert; fit
attention_tail: 0.796  # as for a GEMM; fit
attention_depth: 329  # as for a GEMM, in keys; fit
attention_backward_depth: 819  # the same in the backward pass; fit
softmax_width: 93.1  # the softmax of a score, as so many more features of its two products; fit
flash2_backward_rate: 0.633  # the backward pass's FLOP rate over the forward's; fit
flash3_backward_rate: 1  # the same; fit
decode_efficiency: 0.825  # share of the memory's bandwidth at which decoding reads a cache; fit
decode_start: 12.2us  # what that kernel adds; fit
scan_rate: 0.526  # share of its roofline that a chunked scan reaches; fit
convolution_rate: 0.463  # a VAE's convolutions' rate, over a GEMM's; fit

# Whole steps
sustained_rate: 0.85  # share of a benchmark's GEMM rate that a long step keeps; the H100's, rounded
narrow_gain: 1.26  # the same for fp8 and fp4, over that; fit
attention_gain: 1.17  # and for attention; fit
power_exponent: 0.556  # under a cap, those rates fall by this power of the cap's share; fit
speed_spread: 0.0175  # standard deviation of the GPUs' speeds; fit
op_overhead: 10.2us  # the small kernels that a library puts around an op; fit
extra_traffic: 0.31  # the bytes of its casts, copies and dropout, over a pointwise op's; fit
plain_overhead: 2.09us  # as `op_overhead`, for each kernel of eager or compiled PyTorch; fit
plain_traffic: 0.103  # as `extra_traffic`, likewise; fit
sync_stall: 199us  # the device's idle time when the host reads the counts of routes; fit

# The host's time to issue
kernel_dispatch: 97.2us  # an op of a library such as Transformer Engine, through Python and autograd; fit
group_dispatch: 31.9us  # each further expert of its grouped GEMM; fit
collective_dispatch: 245us  # a collective of such a library; fit
eager_dispatch: 23.7us  # a kernel of eager PyTorch in training; fit
inference_dispatch: 31.5us  # the same in a diffusion pipeline or a server; fit
compiled_dispatch: 14.3us  # a kernel of compiled code; fit
plain_collective_dispatch: 125us  # a collective of those three; fit
host_bandwidth: 25GB/s  # of the CPU's memory, for each rank that updates weights there; an estimate

# Serving
graph_launch: 1.91us  # `kernel_launch` within a CUDA graph; fit
engine_step: 295us  # sampling and scheduling between two steps of decoding; fit
engine_request: 2400us  # admitting a request, and returning its first token; fit
engine_latency_share: 0.406  # what an engine's own all-reduce leaves of `nvlink_hop` and `local_chunk`; fit

# Collectives
overlap_slowdown: 0.144  # share of its time that a collective takes from compute beside it; fit
gemm_overlap: 0.736  # share of an NVLink collective that a GEMM beside it hides; fit
collective_start: 7.38us  # NCCL's own model has 6.6; fit
nvlink_hop: 0.788us  # one step of a ring; fit
pcie_hop: 2.5us  # NCCL's own model (src/graph/tuning.cc, LL128)
network_hop: 8us  # read off boeschf/nccl-benchmark-on-alps-2025, 2 to 256 nodes
nvlink_efficiency: 0.813  # share of a link's rate that large messages reach; fit
pcie_efficiency: 0.6  # an estimate
network_efficiency: 0.735  # nccl-tests on an idle fabric reaches 0.83 to 0.96; fit
deepep_rate: 0.843  # share of those rates that DeepEP reaches; fit
socket_share: 0.5  # of the PCIe rate, between CPU sockets; NCCL assumes 10 to 40 GB/s
local_chunk: 15.2us  # fixed cost of a pipelined message's chunks in a node; fit
network_chunk: 50us  # the same across nodes; published nccl-tests give 10 to 140
own_part_copy: 0.299  # a rank's pass over its own part, in steps of the ring; fit
copy_efficiency: 0.8  # share of the host link's rate that a pinned copy reaches; an estimate

# The range of a time: by what share it may be off, four times in five
train_error: 0.165  # any training step; fit
denoise_error: 0.192  # any step of sampling; fit
serving_error: 0.212  # any step of serving; fit
traffic_error: 0.362  # the time that is spent waiting for other ranks; fit
host_error: 0.642  # that spent waiting for the host; fit
gpu_error: 0.601  # a step on a GPU of which few runs are held, or none; fit

# Memory (docs/memory.md)
segment_waste: 0.0506  # lost by the allocator, of a step's own bytes, besides its largest tensor; allocator.py
expandable_waste: 0.0228  # the same with expandable segments; allocator.py
cuda_context: 1.24GiB  # the driver, the context and the loaded kernels; allocator.py
communicator_memory: 0.281GiB  # NCCL's buffers for one ring; allocator.py
peer_memory: 0.436GiB  # and for each peer of an all-to-all on NVLink; allocator.py
memory_error: 0.116  # the error of a step's own bytes, four times in five; allocator.py
