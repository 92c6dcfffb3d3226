"""The passes of a step, and which step is costed.

It begins when every optimizer has taken its first step, which makes its state, and ends when each
has taken its second.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import DTensor
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from meshwright_recorder.patching import Function, wrap

from . import communication, fake, trace

_roots: dict[int, nn.Module] = {}  # The modules that the script itself has called.
_called: set[int] = set()  # Those of them in this forward pass.
_steps: Counter[torch.optim.Optimizer] = Counter()
_depth = Counter[str]()


def _begin_pass(phase: str) -> None:
    trace.phase = phase
    _called.clear()
    trace.add({"is": "pass", "phase": phase})


def _call_module(original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if trace.is_in_module or _depth["backward"]:
        return original(module, *args, **kwargs)
    if trace.phase != "forward" or id(module) in _called:
        _begin_pass("forward")
    _called.add(id(module))
    _roots[id(module)] = module
    trace.is_in_module = True
    try:
        return original(module, *args, **kwargs)
    finally:
        trace.is_in_module = False


def _run_backward(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not _depth["backward"]:
        _begin_pass("backward")
    _depth["backward"] += 1
    try:
        return original(*args, **kwargs)
    finally:
        _depth["backward"] -= 1
        if not _depth["backward"]:
            communication.wait_for_futures()
            if _depth["step"]:  # It was in the optimizer's closure.
                _begin_pass("finish")


def _weights_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _model_weights() -> list[Tensor]:
    found: list[Tensor] = [
        weight for root in _roots.values() for weight in nn.Module.parameters(root)
    ]
    weights = found or [weight for each in _steps for weight in _weights_of(each)]
    return list({id(weight): weight for weight in weights}.values())


def _mark_uses(optimizer: torch.optim.Optimizer) -> None:
    for weight in _model_weights() + _weights_of(optimizer):
        fake.mark(weight, "weights")
        # Megatron keeps its gradients under another name.
        for gradient in (
            weight.grad if weight.is_leaf else None,
            getattr(weight, "main_grad", None),
        ):
            if gradient is not None:
                fake.mark(gradient, "gradients")
    for root in _roots.values():
        for buffer in nn.Module.buffers(root):  # Megatron gives the name another meaning.
            fake.mark(buffer, "weights")


def _count_parameters() -> dict[str, Any]:
    """What sim/record/program/script_program.cpp needs to find the size of the whole model."""
    counts = Counter(whole=0, tp_shards=0, expert_shards=0)
    meshes = {}
    for weight in _model_weights():
        if isinstance(weight, DTensor):
            meshes[id(weight.device_mesh)] = weight.device_mesh
            counts["whole"] += weight.numel()
        elif hasattr(weight, "ds_numel"):  # DeepSpeed's ZeRO-3
            counts["whole"] += weight.ds_numel
        elif not getattr(weight, "allreduce", True):  # Megatron's marks
            counts["expert_shards"] += weight.numel()
        elif getattr(weight, "tensor_model_parallel", False):
            counts["tp_shards"] += weight.numel()
        elif not getattr(weight, "_fsdp_flattened", False):
            counts["whole"] += weight.numel()
    modules = {id(each): each for root in _roots.values() for each in root.modules()}
    for module in modules.values():
        if isinstance(module, FullyShardedDataParallel) and module._flat_param is not None:
            counts["whole"] += sum(module._flat_param._numels)
    names = {name for mesh in meshes.values() for name in mesh.mesh_dim_names or ()}
    return {
        **counts,
        "mesh_ranks": sorted(
            {rank for mesh in meshes.values() for rank in mesh.mesh.flatten().tolist()}
        ),
        "has_expert_mesh": any(name.startswith(("ep", "expert")) for name in names),
    }


def _settle_buckets() -> None:
    """DDP lays its buckets out anew in its second forward pass, and never again."""
    for root in _roots.values():
        for module in root.modules():
            if isinstance(module, nn.parallel.DistributedDataParallel) and not _depth["backward"]:
                module._has_rebuilt_buckets |= module.reducer._rebuild_buckets()


def _before_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    _depth["step"] += 1
    if _depth["step"] == 1:
        _begin_pass("finish")
        with torch._C.DisableTorchFunction():
            _mark_uses(optimizer)


def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    _depth["step"] -= 1
    if _depth["step"]:
        return
    trace.phase = "backward" if _depth["backward"] else ""
    _steps[optimizer] += 1
    with torch._C.DisableTorchFunction():
        _mark_uses(optimizer)
        if max(_steps.values()) == 1:
            _settle_buckets()
            trace.begin_step()
        elif min(_steps.values()) == 2:
            trace.is_recording = False
            trace.end_step(_count_parameters())
        elif _steps[optimizer] > 2:
            trace.refuse(
                "the script's optimizers step at different rates, so no step is like the next",
                "step each optimizer once a step while you cost the script",
            )


def install() -> None:
    wrap(nn.Module, "_call_impl")(_call_module)
    wrap(torch.autograd, "_engine_run_backward")(_run_backward)
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
