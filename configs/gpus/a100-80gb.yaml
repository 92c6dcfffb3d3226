# NVIDIA A100 SXM, 80 GB
flops: 312TFLOP/s
fp32_flops: 19.5TFLOP/s
multiprocessors: 108
compute_capability: 80
memory: 81920MiB
memory_bandwidth: 2039GB/s
nvlink: 300GB/s
power: 400W
pcie: 32GB/s
network: 200Gb/s
host_memory: 256GiB  # DGX A100 640GB: 2 TB for 8
matmul_efficiency: 0.864  # fit
attention_efficiency: 0.61  # fit
sustained_rate: 0.924  # fit
gpu_error: 0  # published runs are held of it
