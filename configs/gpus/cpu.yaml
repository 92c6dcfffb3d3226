# One core of a server as a rank, in round figures.
flops: 100GFLOP/s
fp32_flops: 100GFLOP/s
memory: 16GiB
memory_bandwidth: 10GB/s
pcie: 2GB/s
network: 10Gb/s
host_memory: 16GiB
context_memory: 0
multiprocessors: 1
sustained_rate: 1
speed_spread: 0
op_overhead: 0
extra_traffic: 0
plain_traffic: 0
plain_overhead: 0
sync_stall: 0
attention_gain: 1
engine_step: 0
engine_request: 0
# The host is the device.
kernel_dispatch: 0
eager_dispatch: 0
inference_dispatch: 0
compiled_dispatch: 0
group_dispatch: 0
plain_collective_dispatch: 0
collective_dispatch: 0
