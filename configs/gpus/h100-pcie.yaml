# NVIDIA H100 PCIe card
flops: 756TFLOP/s
fp32_flops: 51TFLOP/s
fp8_flops: 1513TFLOP/s
multiprocessors: 114
compute_capability: 90
memory: 81559MiB
memory_bandwidth: 2000GB/s
power: 350W
pcie: 64GB/s
network: 50Gb/s
host_memory: 220GiB  # an estimate: as for the A100 card
matmul_efficiency: 0.7  # an estimate, as are the next two: the SXM's, less for half the power
attention_efficiency: 0.52
attention: flash3
flash2_efficiency: 0.32
