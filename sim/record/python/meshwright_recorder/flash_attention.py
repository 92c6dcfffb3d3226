"""`flash_attn`'s functions in PyTorch's own ops, whether it is installed or not."""

import importlib.machinery
import itertools
import sys
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import varlen

from meshwright_recorder.devices import UnsupportedError
from meshwright_recorder.patching import Function, constant, wrap


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Tensors are [batch, token, head, feature]. Masks align the last query with the last key."""
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    queries, keys = q.shape[2], k.shape[2]
    left, right = window_size[0], 0 if causal else window_size[1]
    is_plain = left < 0 and (right < 0 or (right == 0 and queries == keys))
    if is_plain and not softcap and alibi_slopes is None and not return_attn_probs:
        return (
            nn.functional.scaled_dot_product_attention(
                q,
                k,
                v,
                dropout_p=dropout_p,
                is_causal=right == 0,
                scale=softmax_scale,
                enable_gqa=q.shape[1] != k.shape[1],
            )
            .transpose(1, 2)
            .contiguous()
        )

    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = (q @ k.mT).float() * (softmax_scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[..., None, None] * ahead.abs()
    hidden = ((ahead < -left) & (left >= 0)) | ((ahead > right) & (right >= 0))
    scores = scores.masked_fill(hidden, -torch.inf)
    weights = nn.functional.dropout(torch._safe_softmax(scores, -1), dropout_p)
    output = (weights.to(v.dtype) @ v).transpose(1, 2).contiguous()
    return (output, scores.logsumexp(-1), None) if return_attn_probs else output


def flash_attn_varlen_func(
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
    bounds = zip(
        itertools.pairwise(cu_seqlens_q.tolist()),
        itertools.pairwise(cu_seqlens_k.tolist()),
        strict=True,
    )
    results = [
        flash_attn_func(
            q[None, slice(*of_q)], k[None, slice(*of_k)], v[None, slice(*of_k)], *args, **kwargs
        )
        for of_q, of_k in bounds
        if of_q[0] < of_q[1]
    ]
    if isinstance(results[0], Tensor):
        return torch.cat(results, 1)[0]
    outputs, sums, _ = zip(*results, strict=True)
    return torch.cat(outputs, 1)[0], torch.cat(sums, 2)[0], None


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Any:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs
    )


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)


def _varlen_attn(
    _: Function, query: Tensor, key: Tensor, value: Tensor, *bounds: Any, **options: Any
) -> Any:
    """PyTorch's own name for the same kernel."""
    names = ("cu_seq_q", "cu_seq_k", "max_q", "max_k")
    bounds = (*bounds, *(options[name] for name in names[len(bounds) :]))
    if options.get("block_table") is not None or options.get("seqused_k") is not None:
        raise UnsupportedError("attention over a paged cache has no stand-in")
    return_aux = options.get("return_aux")
    wants_lse = return_aux is not None and return_aux.lse
    window = options.get("window_size", (-1, -1))
    result = flash_attn_varlen_func(
        query,
        key,
        value,
        *bounds,
        softmax_scale=options.get("scale"),
        window_size=window,
        return_attn_probs=wants_lse,
    )
    return result[:2] if wants_lse else result


class _Finder:
    """Serves an import, but not a library that only looks whether the package is installed."""

    NAMES = ("flash_attn", "flash_attn.flash_attn_interface")

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.NAMES or sys._getframe(2).f_code.co_name == "find_spec":
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        functions = {
            name: each for name, each in globals().items() if name.startswith("flash_attn")
        }
        vars(module).update(functions, __version__="2.8.3")


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    wrap(varlen, "varlen_attn")(_varlen_attn)
    vars(nn.attention)["activate_flash_attention_impl"] = constant(None)
