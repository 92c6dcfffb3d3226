"""The lines behind an allocation. Code that a GPU would not run is refused on the way."""

import sys
from functools import cache
from types import CodeType, FrameType

import torch

from meshwright_recorder import sites

from . import trace

# What libraries run where their fused kernels are absent, as they are here.
_NAIVE_SCANS = frozenset(
    {
        "slow_forward",
        "torch_forward",
        "torch_chunk_gated_delta_rule",
        "torch_recurrent_gated_delta_rule",
        "selective_scan_ref",
        "mamba_inner_ref",
    }
)
_NO_STAND_IN = "`explain` has no stand-in for it: cost the model without it"
# By the end of a file's name, and the function in it if only one is meant.
_OTHER_PATHS = {
    ("torch/_dynamo/eval_frame.py", "compile_wrapper"): (
        "the script uses `torch.compile`, whose fused kernels need less memory and time than the "
        "ops that run here",
        "set TORCH_COMPILE_DISABLE=1 to cost the script as eager PyTorch runs it",
    ),
    ("torch/nn/modules/rnn.py", "forward"): (
        "a GPU runs a recurrent layer in fused kernels, and a CPU does not",
        _NO_STAND_IN,
    ),
    ("torch/nn/modules/linear_cross_entropy.py", ""): (
        "`linear_cross_entropy` keeps other buffers on a GPU than on a CPU",
        _NO_STAND_IN,
    ),
    ("meshwright_recorder/flex_attention.py", ""): (
        "flex attention is one compiled kernel on a GPU, and dense products here",
        "call `scaled_dot_product_attention` or `flash_attn` while you cost the script",
    ),
    ("meshwright_recorder/kernels.py", "_sync_batch_norm"): (
        "`SyncBatchNorm` has kernels only for a GPU",
        "cost the model with `BatchNorm`",
    ),
}


def _refusal_of(code: CodeType) -> tuple[str, str] | None:
    if code.co_name in _NAIVE_SCANS and sites.owner(code.co_filename) != sites.RUNTIME:
        return (
            f"`{code.co_qualname}` is the slow path for a machine without the model's fused "
            "kernels, and needs far more memory and time than they do",
            _NO_STAND_IN,
        )
    if code.co_name == "compile_wrapper" and torch._dynamo.config.disable:
        return None
    for (file, function), refusal in _OTHER_PATHS.items():
        if code.co_filename.endswith(file) and function in ("", code.co_name):
            return refusal
    return None


# By id, which is faster than a code object's hash. Holding the object keeps its id taken.
_codes: dict[int, tuple[int, tuple[str, str] | None, CodeType]] = {}


@cache
def _site(file: str, line: int) -> sites.Site:
    return sites.innermost([(file, line)])


def origin() -> tuple[sites.Site, sites.Site]:
    """The innermost line of the user's code, and of a library that it called."""
    user = library = trace.NOWHERE
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if (known := _codes.get(id(code))) is None:
            known = _codes[id(code)] = sites.owner(code.co_filename), _refusal_of(code), code
        owner, refusal, _ = known
        if refusal and trace.phase:
            trace.refuse(*refusal)
        if owner != sites.RUNTIME and user is trace.NOWHERE:
            if owner == sites.USER:
                user = _site(code.co_filename, frame.f_lineno)
            elif library is trace.NOWHERE:
                library = _site(code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return (library, user) if user is trace.NOWHERE else (user, library)
