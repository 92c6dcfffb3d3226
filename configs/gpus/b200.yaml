# NVIDIA B200, in an HGX node
flops: 2250TFLOP/s
fp32_flops: 75TFLOP/s
fp8_flops: 4500TFLOP/s
fp4_flops: 9000TFLOP/s
multiprocessors: 148
compute_capability: 100
memory: 183359MiB
memory_bandwidth: 7700GB/s
nvlink: 900GB/s
switch_reduction: 0.706  # fit
power: 1000W
pcie: 64GB/s
network: 400Gb/s
host_memory: 256GiB  # DGX B200: 2 TB for 8
matmul_efficiency: 0.706  # fit
attention_efficiency: 0.503  # fit
attention: flash3
flash2_efficiency: 0.25  # an estimate: the H100's rate for each multiprocessor
sustained_rate: 0.711  # fit
fp4_rate: 0.604  # fit
gpu_error: 0  # published runs are held of it
