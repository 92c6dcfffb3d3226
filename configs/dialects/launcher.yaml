# What Slurm and torchrun say about the size of a job, and PyTorch's variables, for the dialects that are `like` this one.
settings:
  - {name: --nodes, is: cluster.nodes, only: read}
  - {name: [--gpus-per-node, NGPU], is: cluster.gpus_per_node, only: read}
  - {name: SLURM_GPUS, is: job.world_size, only: read}
  - {name: --nnodes, is: cluster.nodes, only: read}
  - {name: --nproc-per-node, is: cluster.gpus_per_node, only: read}
  - name: --gres
    is: cluster.gpu
    words: {h100: h100, h200: h200, b200: b200, gb200: gb200, l4: l4, l40s: l40s, mi300x: mi300x,
            a800: a800, h800: h800, h20: h20, b300: b300, gb300: gb300, a6000: a6000, rtx5090: rtx5090, mi325x: mi325x}
    only: read
  - {name: [PYTORCH_CUDA_ALLOC_CONF, PYTORCH_ALLOC_CONF], is: runtime.expandable_segments, as: allocator}
  # How the ranks meet is nothing to a plan.
  - {name: --standalone, only: read}
  - {name: --node-rank, only: read}
  - {name: --master-addr, only: read}
  - {name: --master-port, only: read}
no_effect: [--gres]  # A kind of GPU that is no preset is left to `--set`.
defaults: {pp: 1, cfg: 1, tp: 1, ep: 1}
