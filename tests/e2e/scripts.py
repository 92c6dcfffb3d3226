"""Launch scripts and configs for the tests of what every command takes."""

MEGATRON = """\
#!/bin/bash
export CUDA_DEVICE_MAX_CONNECTIONS=1
TP=2  # für München
torchrun --nnodes 1 --nproc_per_node 8 pretrain_gpt.py \\
  --tensor-model-parallel-size $TP \\
  --num-layers 24 --hidden-size 1024 --num-attention-heads 16 --vocab-size 50304 \\
  --seq-length 1024 --max-position-embeddings 1024 --micro-batch-size 2 --global-batch-size 32 \\
  --bf16 --attention-dropout 0 --hidden-dropout 0 --lr 1e-4
"""
TITAN_CONFIG = """\
[model]
name = "llama3"
flavor = "8B"
[training]
local_batch_size = 1
seq_len = 2048
[parallelism]
data_parallel_shard_degree = -1
tensor_parallel_degree = 2
"""
TITAN = "NGPU=8 CONFIG_FILE=8b.toml ./run_train.sh\n"
SGLANG = "sglang generate --model-path Wan-AI/Wan2.1-T2V-14B-Diffusers --num-gpus 4\n"
H100 = ("--set", "cluster.gpu=h100")
