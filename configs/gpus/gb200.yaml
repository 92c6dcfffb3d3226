# One GPU of an NVIDIA GB200. A node of an NVL72 rack has `gpus_per_node: 4`.
flops: 2500TFLOP/s
fp32_flops: 80TFLOP/s
fp8_flops: 5000TFLOP/s
fp4_flops: 10000TFLOP/s
multiprocessors: 152
compute_capability: 100
memory: 189471MiB
memory_bandwidth: 8000GB/s
nvlink: 900GB/s
nvlink_domain: 72
switch_reduction: 0.706  # fit
power: 1200W
pcie: 64GB/s
host_link: 225GB/s  # NVLink-C2C: 450 GB/s one way for a Grace CPU's two GPUs
network: 400Gb/s
host_memory: 240GB  # a Grace CPU has 480 GB for 2
matmul_efficiency: 0.706  # fit
attention_efficiency: 0.503  # fit
attention: flash3
flash2_efficiency: 0.25  # as on the B200
sustained_rate: 0.84  # fit
fp4_rate: 0.604  # fit
gpu_error: 0  # published runs are held of it
