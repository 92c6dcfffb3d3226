# NVIDIA B300, in an HGX node: the Blackwell Ultra datasheet, and nvidia-smi's memory
flops: 2250TFLOP/s
fp32_flops: 75TFLOP/s
fp8_flops: 4500TFLOP/s
fp4_flops: 14000TFLOP/s
multiprocessors: 148
compute_capability: 103
memory: 275040MiB
memory_bandwidth: 7750GB/s
nvlink: 900GB/s
switch_reduction: 0.706  # fit
power: 1100W
pcie: 128GB/s
network: 800Gb/s
host_memory: 256GiB  # DGX B300: 2 TB for 8
matmul_efficiency: 0.787  # fit
attention_efficiency: 0.649  # fit
attention: flash3
flash2_efficiency: 0.25  # as on the B200
sustained_rate: 0.787  # fit
fp4_rate: 0.469  # fit
gpu_error: 0  # published runs are held of it
