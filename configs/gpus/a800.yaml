# NVIDIA A800 SXM, 80 GB: by its datasheet an A100 with 8 of the 12 NVLinks
flops: 312TFLOP/s
fp32_flops: 19.5TFLOP/s
multiprocessors: 108
compute_capability: 80
memory: 81920MiB
memory_bandwidth: 2039GB/s
nvlink: 200GB/s
power: 400W
pcie: 32GB/s
network: 200Gb/s
host_memory: 256GiB  # as for the A100
matmul_efficiency: 0.864  # fit
attention_efficiency: 0.61  # fit
sustained_rate: 0.924  # fit
gpu_error: 0  # it computes as the A100 does
