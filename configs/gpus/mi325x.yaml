# AMD MI325X: by its datasheet an MI300X with more and faster memory.
# nvlink stands for its seven Infinity Fabric links together.
flops: 1307TFLOP/s
fp32_flops: 163TFLOP/s
fp8_flops: 2615TFLOP/s
multiprocessors: 304
memory: 262128MiB
memory_bandwidth: 6000GB/s
nvlink: 448GB/s
nvswitch: false
power: 1000W
pcie: 64GB/s
network: 400Gb/s
host_memory: 288GiB  # an estimate: 2.25 TiB for 8
matmul_efficiency: 0.51  # as on the MI300X
attention_efficiency: 0.3  # as on the MI300X
sustained_rate: 0.627  # fit
fp8_rate: 0.557  # fit
