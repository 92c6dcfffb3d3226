# NVIDIA GeForce RTX 5090, with fp32 accumulation: the RTX Blackwell whitepaper
flops: 209.5TFLOP/s
fp32_flops: 104.8TFLOP/s
fp8_flops: 419TFLOP/s
fp4_flops: 1676TFLOP/s
multiprocessors: 170
compute_capability: 120
memory: 32607MiB
memory_bandwidth: 1792GB/s
power: 575W
pcie: 64GB/s
network: 10Gb/s
host_memory: 64GiB  # an estimate: a workstation
matmul_efficiency: 1  # fit
attention_efficiency: 0.7  # fit
sustained_rate: 0.856  # fit
