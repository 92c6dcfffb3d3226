"""Makes PyTorch call the ops that it would on a GPU. No kernel runs, so the CPU needs none."""

import sys
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.backends import cuda
from torch.distributed.tensor import _collective_utils, placement_types

from meshwright_recorder import flash_attention
from meshwright_recorder.patching import Function, wrap

from . import trace

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The choice of `select_sdp_backend`, with flash attention in the place of cuDNN's too."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, torch.zeros((), dtype=query.dtype), -torch.inf)
    operands = query, key, value
    is_fusable = all(
        each.dim() == 4 and each.stride(-1) == 1 and each.numel() and len(each) == len(query)
        for each in operands
    )
    is_grouped = is_fusable and query.shape[1] != key.shape[1]
    is_16_bit = query.itemsize == 2
    if (
        is_fusable
        and is_16_bit
        and (cuda.flash_sdp_enabled() or cuda.cudnn_sdp_enabled())  # type: ignore[no-untyped-call]
        and attn_mask is None
        and query.shape[-1] == value.shape[-1] <= 256
        and (enable_gqa or not is_grouped)
        and (not is_causal or query.shape[2] == key.shape[2])
    ):
        trace.stand_ins.add("`scaled_dot_product_attention` is the GPU's flash attention")
        return aten._scaled_dot_product_flash_attention(
            *operands, dropout_p, is_causal, scale=scale
        )[0]

    takes_groups = torch.__version__ >= "2.14" and (enable_gqa or key.shape[1] == 1)
    if is_grouped and is_16_bit and not takes_groups:
        trace.refuse(
            "this grouped-query attention has a fused kernel only with some GPUs and cuDNNs",
            "repeat the keys and values for each query head, as transformers does under a mask",
        )
    is_aligned = all(each.shape[-1] * each.itemsize % 16 == 0 for each in operands)
    has_kernel = cuda.mem_efficient_sdp_enabled() or (is_16_bit and cuda.cudnn_sdp_enabled())  # type: ignore[no-untyped-call]
    if (
        is_fusable
        and is_aligned
        and has_kernel
        and query.itemsize <= 4
        and (takes_groups or not is_grouped)
    ):
        trace.stand_ins.add(
            "`scaled_dot_product_attention` is the GPU's memory-efficient attention"
        )
        if attn_mask is not None:
            attn_mask = attn_mask.expand(*query.shape[:3], key.shape[2])
        has_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in operands)
        return aten._scaled_dot_product_efficient_attention(
            *operands, attn_mask, has_gradient, dropout_p, is_causal, scale=scale
        )[0]
    trace.stand_ins.add(
        "`scaled_dot_product_attention` keeps its scores: no fused kernel takes these operands"
    )
    return aten._scaled_dot_product_attention_math(
        *operands, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


def _flash(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sequences: tuple[Any, ...],
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Any = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    trace.stand_ins.add("`flash_attn` is the GPU's flash attention")
    left, right = window_size
    output, sums, *_ = aten._flash_attention_forward(
        q,
        k,
        v,
        *sequences,
        dropout_p,
        causal,
        False,
        window_size_left=left,
        window_size_right=right,
    )
    return (output, sums, None) if return_attn_probs else output


def _flash_dense(q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _flash(q, k, v, (None, None, q.shape[1], k.shape[1]), *args, **kwargs)


def _flash_packed(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *args: Any,
    **kwargs: Any,
) -> Any:
    return _flash(
        q, k, v, (cu_seqlens_q, cu_seqlens_k, int(max_seqlen_q), int(max_seqlen_k)), *args, **kwargs
    )


def _dropout(x: Tensor, p: float, train: bool) -> Any:
    """A GPU keeps a mask of bytes, and a CPU one of the input's type."""
    if not train or p == 0:
        return x
    trace.stand_ins.add("dropout is the GPU's fused kernel")
    return aten.native_dropout(x, p, train)[0]


def _absent(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError


def _all_to_all(
    _: Function, x: Tensor, gather_dim: int, shard_dim: int, mesh: Any, mesh_dim: int
) -> Any:
    """On a CPU, DTensor gathers the whole tensor to move its shards to another dimension."""
    name = mesh.get_group(mesh_dim).group_name
    return torch.ops._dtensor.shard_dim_alltoall(x, gather_dim, shard_dim, name)


def install() -> None:
    _library.impl("scaled_dot_product_attention", _attention, "AutogradCPU")  # type: ignore[no-untyped-call]
    _library.impl("dropout", _dropout, "AutogradCPU")  # type: ignore[no-untyped-call]
    # Autograd takes an op apart unless the device has a kernel for it.
    _library.impl("_fused_rms_norm", _absent, "CPU")  # type: ignore[no-untyped-call]
    vars(flash_attention).update(flash_attn_func=_flash_dense, flash_attn_varlen_func=_flash_packed)
    wrap(_collective_utils, "shard_dim_alltoall", placement_types)(_all_to_all)
    # On a GPU, an optimizer updates all its weights at once unless it is told otherwise.
    optimizer = sys.modules["torch.optim.optimizer"]
    wrap(optimizer, "_get_foreach_kernels_supported_devices")(lambda original: [*original(), "cpu"])
