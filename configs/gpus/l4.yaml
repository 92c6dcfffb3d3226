# NVIDIA L4
flops: 121TFLOP/s
fp32_flops: 30.3TFLOP/s
fp8_flops: 242TFLOP/s
multiprocessors: 58
compute_capability: 89
memory: 23034MiB
memory_bandwidth: 300GB/s
power: 72W
pcie: 32GB/s
network: 12.5Gb/s
host_memory: 96GiB  # AWS g6.48xlarge: 768 GiB for 8
matmul_efficiency: 0.7  # an estimate: near the L40S's
attention_efficiency: 0.55  # likewise
