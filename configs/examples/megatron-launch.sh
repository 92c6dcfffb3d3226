#!/bin/bash
# Llama 3 8B under Megatron-LM, as input for any command of Meshwright.
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
export CUDA_DEVICE_MAX_CONNECTIONS=1
TP=${TP:-4}

MODEL_ARGS=(
  --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --vocab-size 128256
  --num-attention-heads 32 --group-query-attention --num-query-groups 8
  --swiglu --normalization RMSNorm --position-embedding-type rope --rotary-base 500000
  --max-position-embeddings 8192 --disable-bias-linear --untie-embeddings-and-output-weights
  --hidden-dropout 0 --attention-dropout 0
)

srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 8 \
  --rdzv-backend c10d --rdzv-endpoint "$(hostname)" pretrain_gpt.py "${MODEL_ARGS[@]}" \
  --tensor-model-parallel-size "$TP" --pipeline-model-parallel-size 2 --sequence-parallel \
  --seq-length 8192 --global-batch-size 64 --micro-batch-size 1 --bf16 \
  --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather \
  --lr 3e-4 --data-path "$DATA"
