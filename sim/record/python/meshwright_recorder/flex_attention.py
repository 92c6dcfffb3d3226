"""Flex attention as dense products. PyTorch's has no backward pass on the CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as flex

from meshwright_recorder.patching import Function, edit_arguments, wrap


def _over_indices(
    function: Function, leading: tuple[int, ...], shape: torch.Size, *scores: Tensor
) -> Tensor:
    """`function` is written for one batch, head, query and key."""
    for axis in reversed(range(4)):
        function = torch.vmap(
            function, (*leading, *(0 if each == axis else None for each in range(4)))
        )
    with torch._dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex():
        return function(*scores, *(torch.arange(size) for size in shape))  # type: ignore[no-any-return]


def _allowed(block_mask: Any, shape: torch.Size) -> Tensor:
    """A block that the mask leaves out is skipped, whatever `mask_mod` says of it."""
    rows, columns = block_mask.BLOCK_SIZE
    blocks = block_mask.to_dense().bool()
    listed = blocks[..., torch.arange(shape[2]) // rows, :][..., torch.arange(shape[3]) // columns]
    return listed & _over_indices(block_mask.mask_mod, (), shape)  # type: ignore[no-any-return]


def _dense(
    _: Function,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Any = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
) -> Any:
    if enable_gqa:
        key, value = (
            each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value)
        )
    scores = (query @ key.mT).float() * (query.shape[-1] ** -0.5 if scale is None else scale)
    if score_mod is not None:
        scores = _over_indices(score_mod, (0,), scores.shape, scores)
    if block_mask is not None:
        scores = scores.masked_fill(~_allowed(block_mask, scores.shape), -torch.inf)
    output = torch._safe_softmax(scores, -1).to(value.dtype) @ value
    is_empty = scores.isneginf().all(-1)
    lse = scores.masked_fill(is_empty[..., None], 0).logsumexp(-1).masked_fill(is_empty, -torch.inf)
    if return_aux is not None:
        largest = scores.detach().amax(-1) if return_aux.max_scores else None
        return output, flex.AuxOutput(lse if return_aux.lse else None, largest)
    return (output, lse) if return_lse else output


def install() -> None:
    wrap(flex, "flex_attention")(_dense)

    for name in ("create_block_mask", "create_mask"):
        edit_arguments(flex, name, device=lambda _: "cpu")
