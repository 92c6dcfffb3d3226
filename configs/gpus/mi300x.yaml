# AMD MI300X. nvlink stands for its seven Infinity Fabric links together.
flops: 1307TFLOP/s
fp32_flops: 163TFLOP/s
fp8_flops: 2615TFLOP/s
multiprocessors: 304
memory: 196592MiB
memory_bandwidth: 5300GB/s
nvlink: 448GB/s
nvswitch: false
power: 750W
pcie: 64GB/s
network: 400Gb/s
host_memory: 231GiB  # Azure ND MI300X v5: 1,850 GiB for 8
matmul_efficiency: 0.51  # an estimate, as is the next; only their products with `sustained_rate` are fitted
attention_efficiency: 0.3
sustained_rate: 0.627  # fit
fp8_rate: 0.557  # fit
