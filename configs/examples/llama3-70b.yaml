# Llama 3 70B on 512 H100. The layout is left open, for `meshwright plan` to fill.
model: llama3-70b
cluster: {gpu: h100, nodes: 64, price: 2.5}  # the price of a GPU-hour
workload: {seq_len: 8192, global_batch: 1024, tokens: 1e12}
