# NVIDIA RTX A6000, of Ampere: the GA102 whitepaper. With bridges, add nvlink: 56GB/s and nvlink_domain: 2.
flops: 154.8TFLOP/s
fp32_flops: 38.7TFLOP/s
multiprocessors: 84
compute_capability: 86
memory: 49140MiB
memory_bandwidth: 768GB/s
power: 300W
pcie: 32GB/s
network: 10Gb/s
host_memory: 64GiB  # an estimate: a workstation
matmul_efficiency: 0.7  # an estimate: near the L40S's
attention_efficiency: 0.55  # likewise
