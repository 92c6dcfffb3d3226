# NVIDIA H100 SXM
flops: 989TFLOP/s
fp32_flops: 67TFLOP/s
fp8_flops: 1979TFLOP/s
multiprocessors: 132
compute_capability: 90
memory: 81559MiB
memory_bandwidth: 3350GB/s
nvlink: 450GB/s
switch_reduction: 0.8  # fitted to all-reduces in ai-dynamo/aiconfigurator
power: 700W
pcie: 64GB/s
network: 400Gb/s
host_memory: 256GiB  # DGX H100: 2 TB for 8
matmul_efficiency: 0.86  # fitted to ai-dynamo/aiconfigurator
attention_efficiency: 0.77  # fitted to ai-dynamo/aiconfigurator
attention: flash3
flash2_efficiency: 0.38  # fitted to published runs
sustained_rate: 0.85  # fitted to published runs
