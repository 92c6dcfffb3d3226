"""Starts a script as far as Megatron goes without a GPU: its checks, groups and schedule."""

import argparse
import functools
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import torch
from megatron.core import parallel_state, utils
from megatron.core.models.common.embeddings import rope_utils
from megatron.core.pipeline_parallel import schedules
from megatron.core.transformer.moe import moe_layer, moe_utils
from megatron.core.transformer.transformer_block import get_num_layers_to_build
from megatron.training import argument_utils, arguments
from packaging.version import Version

GENERATIONS = {"a100-80gb": 8, "h100": 9, "h200": 9, "b200": 10}
VARIABLE = "CUDA_DEVICE_MAX_CONNECTIONS"
KERNELS_OF_TRANSFORMER_ENGINE = {
    rope_utils: ["fused_apply_rotary_pos_emb"],
    moe_utils: [
        "fused_permute",
        "fused_permute_with_probs",
        "fused_sort_chunks_by_index",
        "fused_sort_chunks_by_index_with_probs",
        "fused_unpermute",
    ],
}


class RefusedError(Exception):
    """Megatron does not start."""


class NoGpuError(Exception):
    """Raised in place of the first work that needs a GPU."""


@functools.cache
def parser() -> argparse.ArgumentParser:
    return arguments.add_megatron_arguments(argparse.ArgumentParser(allow_abbrev=False))


def launch_of(script: Path) -> tuple[dict[str, str], list[str]]:
    """The variables that bash gives the ranks of a script, and the words for pretrain_gpt.py."""
    torchrun = f'torchrun() {{ printf "%s\\0" "${VARIABLE}" "$@"; }}; source "$0"'
    environment = {"PATH": os.environ["PATH"], "NODE_RANK": "0", "MASTER_ADDR": "localhost"}
    output = subprocess.check_output(["bash", "-c", torchrun, script], env=environment, text=True)
    variable, *words, _ = output.split("\0")
    program = words.index("pretrain_gpt.py")
    launcher = argparse.ArgumentParser()
    launcher.add_argument("--nnodes", type=int, default=1)
    launcher.add_argument("--nproc-per-node", type=int)
    sizes, _ = launcher.parse_known_args(words[:program])
    variables = {"WORLD_SIZE": str(sizes.nnodes * sizes.nproc_per_node), "RANK": "0"}
    return variables | ({VARIABLE: variable} if variable else {}), words[program:]


def stand_in_for_machine(stack: ExitStack, gpu: str) -> None:
    """A GPU of that kind, with Transformer Engine."""
    generation = GENERATIONS[gpu]
    zeros = torch.zeros
    for owner, name, value in [
        (arguments, "get_device_arch_version", lambda: generation),
        (torch.cuda, "get_device_capability", lambda *_: (generation, 0)),
        (torch, "zeros", lambda *sizes, device=None, **rest: zeros(*sizes, **rest)),
        (utils, "get_te_version", lambda: Version("2.19.0")),
        (arguments, "_print_args", lambda *_: None),
        (arguments, "add_megatron_arguments", mock.Mock(return_value=parser())),
        (schedules, "get_model_type", mock.Mock(side_effect=NoGpuError)),
    ]:
        stack.enter_context(mock.patch.object(owner, name, value))
    for module, kernels in KERNELS_OF_TRANSFORMER_ENGINE.items():
        stack.enter_context(mock.patch.multiple(module, **dict.fromkeys(kernels, mock.DEFAULT)))


def stage_layers_of(config) -> list[int]:
    chunks = config.virtual_pipeline_model_parallel_size
    counts = []
    for chunk in range(chunks) if chunks else [None]:
        for rank in range(config.pipeline_model_parallel_size):
            # A written layout asks the global state for the rank.
            with mock.patch.object(
                parallel_state, "get_pipeline_model_parallel_rank", return_value=rank
            ):
                counts.append(get_num_layers_to_build(config, chunk, rank))
    return counts


def enter_step(args: argparse.Namespace, config) -> None:
    """The checks with which an interleaved schedule and a layer of experts begin."""
    if config.virtual_pipeline_model_parallel_size:
        chunk = torch.nn.Module()
        chunk.config = config
        samples = args.micro_batch_size * args.data_parallel_size
        with suppress(NoGpuError):
            schedules.forward_backward_pipelining_with_interleaving(
                forward_step_func=None,
                data_iterator=[],
                model=[chunk] * config.virtual_pipeline_model_parallel_size,
                num_microbatches=args.global_batch_size // samples,
                seq_length=args.seq_length,
                micro_batch_size=args.micro_batch_size,
            )
    if config.num_moe_experts:
        layer = mock.Mock(
            training=True,
            config=config,
            attn_tp_group=parallel_state.get_tensor_model_parallel_group(),
            select_token_dispatcher=mock.Mock(side_effect=NoGpuError),
        )
        with suppress(NoGpuError):
            moe_layer.MoELayer.forward(layer, None)


def start(script: Path, gpu: str, playing):
    """The validated arguments and the TransformerConfig, as pretrain_gpt.py makes them."""
    variables, words = launch_of(script)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))
        os.environ.pop(VARIABLE, None)
        os.environ.update(variables)
        stack.enter_context(mock.patch.object(sys, "argv", words))
        stand_in_for_machine(stack, gpu)
        stack.enter_context(playing(0, int(variables["WORLD_SIZE"])))
        parallel_state.destroy_model_parallel()
        stack.callback(parallel_state.destroy_model_parallel)
        try:
            args = arguments.validate_args(
                arguments.parse_args(), {"tokenizer_type": "GPT2BPETokenizer"}
            )
            model = argument_utils.gpt_config_from_args(args)
            argument_utils.pretrain_cfg_container_from_args(args, model).validate()
            parallel_state.initialize_model_parallel(
                args.tensor_model_parallel_size,
                args.pipeline_model_parallel_size,
                args.virtual_pipeline_model_parallel_size,
                context_parallel_size=args.context_parallel_size,
                hierarchical_context_parallel_sizes=args.hierarchical_context_parallel_sizes,
                expert_model_parallel_size=args.expert_model_parallel_size,
                expert_tensor_parallel_size=args.expert_tensor_parallel_size,
                order="tp-cp-ep-pp-dp" if args.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp",
                create_gloo_process_groups=False,
            )
            args.stage_layers = stage_layers_of(model.transformer)
            enter_step(args, model.transformer)
        except (AssertionError, ValueError, RuntimeError, SystemExit) as error:
            raise RefusedError(f"{error!r}\n{script.read_text()}") from error
    return args, model.transformer
