# NVIDIA A100 PCIe card, 80 GB
flops: 312TFLOP/s
fp32_flops: 19.5TFLOP/s
multiprocessors: 108
compute_capability: 80
memory: 81920MiB
memory_bandwidth: 1935GB/s
power: 300W
pcie: 32GB/s
network: 25Gb/s
host_memory: 220GiB  # Azure NC A100 v4
matmul_efficiency: 0.81  # stas00/ml-engineering
attention_efficiency: 0.56  # an estimate: the SXM's, in the same proportion
