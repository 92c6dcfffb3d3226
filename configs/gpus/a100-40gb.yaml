# NVIDIA A100 SXM, 40 GB
flops: 312TFLOP/s
fp32_flops: 19.5TFLOP/s
multiprocessors: 108
compute_capability: 80
memory: 40960MiB
memory_bandwidth: 1555GB/s
nvlink: 300GB/s
power: 400W
pcie: 32GB/s
network: 200Gb/s
host_memory: 128GiB  # DGX A100 320GB: 1 TB for 8
matmul_efficiency: 0.864  # fit
attention_efficiency: 0.61  # fit
sustained_rate: 0.924  # fit
gpu_error: 0  # published runs are held of it
