# NVIDIA RTX PRO 6000 Blackwell, Server Edition at 2,430 MHz, as ai-dynamo/aiconfigurator has it
flops: 467.8TFLOP/s
fp32_flops: 117TFLOP/s
fp8_flops: 935.6TFLOP/s
fp4_flops: 1871TFLOP/s
multiprocessors: 188
compute_capability: 120
memory: 97887MiB
memory_bandwidth: 1597GB/s  # the datasheet's; the Workstation Edition has 1,792
power: 600W
pcie: 64GB/s
network: 100Gb/s
host_memory: 180GiB  # Google Cloud G4: 1,440 GB for 8
matmul_efficiency: 0.935  # fit
attention_efficiency: 0.703  # fit
fp4_rate: 0.816  # fit
fine_scale_rate: 0.76  # fit
