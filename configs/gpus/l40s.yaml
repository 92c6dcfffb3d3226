# NVIDIA L40S
flops: 362TFLOP/s
fp32_flops: 91.6TFLOP/s
fp8_flops: 733TFLOP/s
multiprocessors: 142
compute_capability: 89
memory: 46068MiB
memory_bandwidth: 864GB/s
power: 350W
pcie: 32GB/s
network: 25Gb/s
host_memory: 192GiB  # AWS g6e.48xlarge: 1,536 GiB for 8
matmul_efficiency: 0.717  # fit
attention_efficiency: 0.61  # fit
fine_scale_rate: 0.76  # fit
