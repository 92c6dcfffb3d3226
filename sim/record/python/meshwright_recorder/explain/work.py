"""What a kernel computes and moves. The cost model turns that into time."""

import itertools
import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import fake, trace

# Where the two factors stand among the arguments.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "_int_mm", "_scaled_mm", "_scaled_mm_v2"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), 1),
    **dict.fromkeys(("_grouped_mm", "_scaled_grouped_mm", "_scaled_grouped_mm_v2"), 0),
}
# These touch only the rows of their first operand that the others name.
_LOOKUPS = frozenset({"embedding", "index", "index_select", "gather", "take", "nll_loss_forward"})
_SCATTERS = frozenset(
    {"index_put_", "_index_put_impl_", "index_add_", "index_copy_", "scatter_", "scatter_add_"}
)
# Their time is in arithmetic for which there is no rule here.
_UNCOSTED = (
    "linalg_",
    "_linalg_",
    "_fft_",
    "_cdist",
    "_pdist",
    "_euclidean_dist",
    "_ctc_loss",
    "_trilinear",
    "cholesky",
    "triangular_solve",
    "conv_tbc",
    "mkldnn_",
    "_weight_int",
    "_native_multi_head_attention",
    "_transformer_encoder_layer",
    "_efficient_attention",
)


def is_attention(name: str) -> bool:
    return name.startswith(("_scaled_dot_product_", "_flash_attention_"))


def is_arithmetic(name: str) -> bool:
    return name.rstrip("_") in _PRODUCTS or is_attention(name) or name.startswith("convolution")


def _bytes(tensor: Tensor) -> int:
    """A broadcast dimension is read once."""
    sizes = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return math.prod(sizes) * tensor.itemsize


def _traffic(name: str, read: list[Tensor], written: list[Tensor]) -> int:
    if name in _LOOKUPS:
        return sum(map(_bytes, read[1:] + 2 * written))
    if name in _SCATTERS:
        return sum(map(_bytes, read[1:] + 2 * read[-1:]))
    if name == "nll_loss_backward":
        return sum(map(_bytes, written))
    return sum(map(_bytes, read + written))


def _gemm(name: str, a: Tensor, b: Tensor, given: dict[str, Any]) -> tuple[trace.Event, float]:
    m, k, n = a.shape[-2], a.shape[-1], b.shape[-1] if b.dim() > 1 else 1
    count = len(a) if a.dim() == 3 else 1
    if "grouped" in name and (offsets := given.get("offs")) is not None:
        # The offsets cut one dimension into groups, which are taken to be equal.
        count = len(offsets)
        is_known = fake.contents_of(offsets).is_known
        used = int(offsets[-1]) if is_known else n if a.dim() == 3 else m if b.dim() == 3 else k
        each = -(-used // count)
        m, n, k = (m, each, k) if a.dim() == 3 else (each, n, k) if b.dim() == 3 else (m, n, each)
    is_tf32 = a.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    precision = "tf32" if is_tf32 else "fp8" if a.itemsize == 1 else ""
    sizes = [count, m, n, k]
    event = {"is": "gemm", "sizes": sizes, "type": trace.type_of(a.dtype), "precision": precision}
    return event, 2.0 * math.prod(sizes)


@cache
def _scores(queries: int, keys: int, before: int, after: int, shift: int) -> int:
    """Query i sees the keys from `before` ahead of key i + `shift` to `after` behind it."""
    return sum(
        max(0, min(keys - 1, at + after) - max(0, at - before) + 1)
        for at in range(shift, shift + queries)
    )


def _attention(name: str, given: dict[str, Any]) -> tuple[trace.Event, float]:
    q, k, v = given["query"], given["key"], given["value"]
    is_flash_attn = name.startswith("_flash")
    if is_flash_attn:
        q, k, v = ((each if each.dim() == 4 else each[None]).transpose(1, 2) for each in (q, k, v))
    (batch, heads, queries, head_dim), (_, kv_heads, keys, value_dim) = q.shape, v.shape
    lengths = [(queries, keys)]
    if is_flash_attn and given["query"].dim() == 3:
        bounds = given["cum_seq_q"], given["cum_seq_k"]
        if not all(fake.contents_of(each).is_known for each in bounds):
            trace.refuse(
                "the lengths of packed sequences depend on numbers that are not computed",
                "take them from the data loader",
            )
        steps = ([b - a for a, b in itertools.pairwise(each.tolist())] for each in bounds)
        lengths = list(zip(*steps, strict=True))
    before, after = (
        side
        if (side := given.get(f"window_size_{end}")) is not None and side >= 0
        else queries + keys
        for end in ("left", "right")
    )
    if given.get("is_causal"):
        after = 0
    seen = sum(_scores(m, n, before, after, n - m if is_flash_attn else 0) for m, n in lengths)
    is_backward = "backward" in name
    event = {
        "is": "attention",
        "sizes": [batch, heads, kv_heads, queries, keys, head_dim, value_dim],
        "type": trace.type_of(q.dtype),
        "share": seen / max(1, queries * keys),
        "backward": is_backward,
        "is_flash": "efficient" not in name,
    }
    return event, (4.0 if is_backward else 2.0) * batch * heads * seen * (head_dim + value_dim)


def _convolution_flops(given: dict[str, Any], written: list[Tensor]) -> float:
    """Each element of the untransposed result takes one filter."""
    result = given["input"] if given["transposed"] else given.get("grad_output", written[0])
    passes = sum(given["output_mask"][:2]) if "output_mask" in given else 1
    return float(2 * passes * result.numel() * math.prod(given["weight"].shape[1:]))


def kernel_of(
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    read: list[Tensor],
    written: list[Tensor],
) -> tuple[trace.Event, float]:
    """The event, and its FLOPs as MFU counts them. What is changed in place is in both lists."""
    name = op._opname
    event = {"is": "kernel", "name": name, "bytes": _traffic(name, read, written)}
    if name.startswith(_UNCOSTED) and name != "linalg_vector_norm" and event["bytes"] > 1 << 20:
        trace.refuse(
            f"there is no rule for the cost of `aten.{name}`", "cost the script without it"
        )
    if not is_arithmetic(name):
        return event, 0
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    if name.startswith("convolution"):
        flops, dtype = _convolution_flops(given, written), given["weight"].dtype
        # TF32 is cuDNN's default, and has half the rate of 16 bits.
        if dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32":  # type: ignore[attr-defined]
            return event | {"flops": 2 * flops, "type": trace.type_of(torch.bfloat16)}, flops
        return event | {"flops": flops, "type": trace.type_of(dtype)}, flops
    if is_attention(name):
        product, flops = _attention(name, given)
    else:
        at = _PRODUCTS[name.rstrip("_")]
        product, flops = _gemm(name, args[at], args[at + 1], given)
    return product if flops else event, flops
