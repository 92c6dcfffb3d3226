# NVIDIA H200 SXM
flops: 989TFLOP/s
fp32_flops: 67TFLOP/s
fp8_flops: 1979TFLOP/s
multiprocessors: 132
compute_capability: 90
memory: 143771MiB
memory_bandwidth: 4800GB/s
nvlink: 450GB/s
switch_reduction: 0.872  # fit
power: 700W
pcie: 64GB/s
network: 400Gb/s
host_memory: 256GiB  # DGX H200: 2 TB for 8
matmul_efficiency: 0.831  # fit
attention_efficiency: 0.634  # fit
attention: flash3
flash2_efficiency: 0.321  # fit
sustained_rate: 0.853  # fit
gpu_error: 0  # published runs are held of it
