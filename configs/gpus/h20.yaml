# NVIDIA H20, 96 GB. NVIDIA publishes no datasheet; these are the figures of server makers.
flops: 148TFLOP/s
fp32_flops: 44TFLOP/s
fp8_flops: 296TFLOP/s
multiprocessors: 78
compute_capability: 90
memory: 97871MiB
memory_bandwidth: 4000GB/s
nvlink: 450GB/s
switch_reduction: 0.8  # as on the H100
power: 500W
pcie: 64GB/s
network: 200Gb/s
host_memory: 256GiB  # as for the H100
matmul_efficiency: 0.93  # an estimate: so few tensor cores wait neither for memory nor for power
attention_efficiency: 0.985  # fit
attention: flash3
flash2_efficiency: 0.6  # an estimate, likewise
sustained_rate: 1  # an estimate, likewise
attention_gain: 1
narrow_gain: 1
