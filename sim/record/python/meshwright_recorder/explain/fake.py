"""Fake tensors: plain CPU tensors whose storages lie in address space that is never written.

PyTorch's `FakeTensor` is a subclass, and libraries take other paths when they meet it: transformers
builds a full mask, and DDP's reducer fails. These tensors differ in nothing but their contents.
"""

import ctypes
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from meshwright_recorder.patching import Function, wrap

from . import origins, trace

# Storages may overlap in it, as nothing is kept there. It is large so that their addresses differ:
# libraries find tied weights by those.
_SPAN = 1 << 40
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_CPU = torch.device("cpu")
_region: mmap.mmap
_first_address = 0
_next_offset = 0


class Contents:
    """What is known of a storage. It lives as long as the storage does."""

    __slots__ = ("buffer", "is_decision", "is_known", "is_offloaded", "is_real")

    def __init__(self, buffer: trace.Buffer, is_real: bool, is_known: bool) -> None:
        self.buffer = buffer
        self.is_real = is_real  # It has memory of its own,
        self.is_known = is_known  # and the numbers in it are those of a real run.
        self.is_decision = False  # They are integers that unknown floats decide.
        self.is_offloaded = False  # It was copied from the GPU.

    def __del__(self) -> None:
        trace.free(self.buffer)


def storage_of(size: int) -> UntypedStorage:
    global _next_offset
    if size > _SPAN:
        trace.refuse(f"the script makes a tensor of {size:,} bytes", "shard it", "input.limit")
    if _next_offset + size > _SPAN:
        _next_offset = 0
    address = _first_address + _next_offset
    _next_offset += size + -size % 512
    return torch._C._construct_storage_from_data_pointer(address, _CPU, size)  # type: ignore[return-value]


def empty(shape: Any, strides: Any, dtype: torch.dtype, size: int) -> Tensor:
    return torch.empty(0, dtype=dtype).set_(storage_of(size), 0, shape, strides)


def adopt(tensor: Tensor, buffer: trace.Buffer, is_real: bool, is_known: bool) -> None:
    vars(tensor.untyped_storage())["contents"] = Contents(buffer, is_real, is_known)


def contents_of(tensor: Tensor) -> Contents:
    """A storage that no op made came from a file, from NumPy or from a list."""
    storage = tensor.untyped_storage()
    known: Contents | None = vars(storage).get("contents")
    if known is None:
        buffer = trace.Buffer(storage.nbytes(), tensor.dtype, origins.origin())
        trace.allocate([buffer])
        known = vars(storage)["contents"] = Contents(buffer, is_real=True, is_known=True)
    return known


def local_parts(tensor: Tensor) -> Iterator[Tensor]:
    """The plain tensors within a DTensor or another wrapper."""
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            if isinstance(inner := getattr(tensor, name), Tensor):
                yield from local_parts(inner)
    elif not tensor.is_meta and tensor.layout == torch.strided:
        yield tensor


def mark(tensor: Tensor, use: str | None = None) -> None:
    """It is on the GPU."""
    for part in local_parts(tensor):
        buffer = contents_of(part).buffer
        buffer.is_on_gpu, buffer.use = True, use or buffer.use


def reallocate(contents: Contents, size: int) -> None:
    old = contents.buffer
    contents.buffer = trace.Buffer(size, old.dtype, origins.origin(), old.is_on_gpu, old.use)
    trace.allocate([contents.buffer])
    trace.free(old)


def _resize(original: Function, storage: UntypedStorage, size: int) -> UntypedStorage:
    """FSDP frees and restores its weights so. A fake storage keeps its addresses meanwhile."""
    contents: Contents | None = vars(storage).get("contents")
    if contents is None or contents.is_real:
        original(storage, size)
    elif size > torch._C.StorageBase.nbytes(storage):  # type: ignore[attr-defined]
        trace.refuse(
            "the script makes a storage larger than it first was, which a fake tensor cannot be",
            "allocate it at its full size",
        )
    if contents is not None and size != contents.buffer.bytes:
        reallocate(contents, size)
    return storage


def _size(original: Function, storage: UntypedStorage) -> Any:
    contents: Contents | None = vars(storage).get("contents")
    return original(storage) if contents is None or contents.is_real else contents.buffer.bytes


def install() -> None:
    global _region, _first_address
    _region = mmap.mmap(-1, _SPAN, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    _first_address = ctypes.addressof(ctypes.c_char.from_buffer(_region))
    wrap(UntypedStorage, "resize_")(_resize)
    for name in ("size", "nbytes"):
        wrap(UntypedStorage, name)(_size)
