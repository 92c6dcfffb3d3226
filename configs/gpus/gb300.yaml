# One GPU of an NVIDIA GB300: the Blackwell Ultra datasheet, and nvidia-smi's memory.
# A node of an NVL72 rack has `gpus_per_node: 4`.
flops: 2500TFLOP/s
fp32_flops: 80TFLOP/s
fp8_flops: 5000TFLOP/s
fp4_flops: 15000TFLOP/s
multiprocessors: 152
compute_capability: 103
memory: 284208MiB
memory_bandwidth: 8000GB/s
nvlink: 900GB/s
nvlink_domain: 72
switch_reduction: 0.706  # fit
power: 1400W
pcie: 64GB/s
host_link: 225GB/s  # NVLink-C2C: 450 GB/s one way for a Grace CPU's two GPUs
network: 800Gb/s
host_memory: 240GB  # a Grace CPU has 480 GB for 2
matmul_efficiency: 0.787  # fit
attention_efficiency: 0.649  # fit
attention: flash3
flash2_efficiency: 0.25  # as on the B200
sustained_rate: 0.913  # fit
fp4_rate: 0.469  # fit
gpu_error: 0  # published runs are held of it
