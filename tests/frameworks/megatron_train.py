"""Trains a small GPT of Megatron Core's in bf16, with dropout and the distributed optimizer."""

import argparse
import os

import torch
from megatron.core import distributed, optimizer, parallel_state, pipeline_parallel, tensor_parallel
from megatron.core.models.gpt import GPTModel, gpt_layer_specs
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.module import Float16Module
from torch.utils.data import DataLoader, DistributedSampler

LENGTH, WORDS, GLOBAL_BATCH = 12, 96, 8
parser = argparse.ArgumentParser()
for flag in ("--tp", "--pp"):
    parser.add_argument(flag, type=int)
options = parser.parse_args()

torch.distributed.init_process_group("nccl", device_id=int(os.environ["LOCAL_RANK"]))
parallel_state.initialize_model_parallel(options.tp, options.pp)
torch.manual_seed(5)
tensor_parallel.model_parallel_cuda_manual_seed(5)
config = TransformerConfig(
    num_layers=4,
    hidden_size=48,
    num_attention_heads=4,
    num_query_groups=2,
    gated_linear_unit=True,
    activation_func=torch.nn.functional.silu,
    bf16=True,
    params_dtype=torch.bfloat16,
    pipeline_dtype=torch.bfloat16,
    tensor_model_parallel_size=options.tp,
    pipeline_model_parallel_size=options.pp,
    finalize_model_grads_func=distributed.finalize_model_grads,
)
gpt = GPTModel(
    config,
    gpt_layer_specs.get_gpt_layer_local_spec(),
    vocab_size=WORDS,
    max_sequence_length=LENGTH,
    pre_process=parallel_state.is_pipeline_first_stage(),
    post_process=parallel_state.is_pipeline_last_stage(),
    share_embeddings_and_output_weights=True,
)
sharded = {"use_distributed_optimizer": True}
reduction = distributed.DistributedDataParallelConfig(grad_reduce_in_fp32=True, **sharded)
gpt = distributed.DistributedDataParallel(config, reduction, Float16Module(config, gpt.cuda()))
adam = optimizer.get_megatron_optimizer(
    optimizer.OptimizerConfig(
        lr=1e-3, bf16=True, params_dtype=torch.bfloat16, clip_grad=0.1, **sharded
    ),
    [gpt],
)

texts = torch.randint(WORDS, (64, LENGTH + 1), generator=torch.Generator().manual_seed(1))
dp = parallel_state.get_data_parallel_world_size()
sampler = DistributedSampler(texts, dp, parallel_state.get_data_parallel_rank())
batches = iter(DataLoader(texts, sampler=sampler))


def forward(batches, model):
    text = next(batches).cuda()
    places = torch.arange(LENGTH, device=text.device)
    hidden = (places > places[:, None])[None, None]
    losses = model(text[:, :-1], places[None], hidden, labels=text[:, 1:])
    return losses, lambda each: (each.mean(), {})


for _ in range(2):
    gpt.zero_grad_buffer()
    adam.zero_grad()
    pipeline_parallel.get_forward_backward_func()(
        forward_step_func=forward,
        data_iterator=batches,
        model=gpt,
        num_microbatches=GLOBAL_BATCH // dp,
        micro_batch_size=1,
        seq_length=LENGTH,
    )
    adam.step()
