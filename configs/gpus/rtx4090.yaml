# NVIDIA GeForce RTX 4090, with fp32 accumulation
flops: 165TFLOP/s
fp32_flops: 82.6TFLOP/s
fp8_flops: 330TFLOP/s
multiprocessors: 128
compute_capability: 89
memory: 24564MiB
memory_bandwidth: 1008GB/s
power: 450W
pcie: 32GB/s
network: 10Gb/s
host_memory: 64GiB  # an estimate: a workstation
matmul_efficiency: 1  # fit
attention_efficiency: 0.7  # fit
sustained_rate: 0.856  # fit
gpu_error: 0  # published runs are held of it
