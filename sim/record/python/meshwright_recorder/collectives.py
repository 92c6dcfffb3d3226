"""The kernels of c10d's ops, which every collective goes through, from Python or from C++.

A rank posts an op without blocking. Its result is written only when the rank waits for it, or for
a later op of its stream, so that a forgotten wait shows.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import distributed_c10d as c10d

from meshwright_recorder import devices, groups, link, sites
from meshwright_recorder.c10d_ops import Op, ops_of, require
from meshwright_recorder.patching import Function, wrap


class Work(dist.Work):
    """It is finished once `numbers` have been waited for."""

    def __init__(self, result: list[Tensor], numbers: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.tensors, self.numbers = result, numbers
        # C++ holds a work without its Python half, and gives no sign when it lets go.
        _works.append(self)

    def wait(self, timeout: Any = None) -> bool:
        for number in self.numbers:
            _wait(number)
        self.tensors = []
        return True

    def is_completed(self) -> bool:
        unfinished = [number for number in self.numbers if number in _pending]
        head = {"site": sites.user_site()}
        done = all(link.ask("test", {"number": each, **head})[0]["done"] for each in unfinished)
        return done and self.wait()

    def get_future(self) -> torch.futures.Future[Any]:
        """DDP waits for its futures in C++, where the hub would not see it."""
        future: torch.futures.Future[Any] = torch.futures.Future()
        result = self.tensors
        self.wait()
        future.set_result(result)
        return future


_works: list[Work] = []
_numbers = itertools.count()
_pending: dict[int, tuple[Op, link.Head]] = {}
_batch: int | None = None  # Sends and receives of one batch make progress together.
_factor: float | Tensor = 1.0  # Of the latest PREMUL_SUM. A kernel is not shown it.


def _wire_type(op: Op) -> torch.dtype:
    """The hub reduces in three types."""
    if not op.reduction or op.dtype == torch.float64:
        return op.dtype
    return torch.float32 if op.dtype.is_floating_point else torch.int64


def bytes_of(tensor: Tensor) -> bytes:
    """Not through NumPy, after which FSDP could not resize the storage."""
    dense = tensor.resolve_conj().resolve_neg().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes) if dense.numel() else b""


def _is_called_by_user() -> bool:
    files = (frame.f_code.co_filename for frame in sites.frames())
    plumbing = ("distributed_c10d.py", "c10d_logger.py", "overrides.py", "_ops.py")
    caller = next(
        file for file in files if not (sites.is_recorder(file) or file.endswith(plumbing))
    )
    return sites.owner(caller) == sites.USER


def post(op: Op) -> Work:
    number, wire = next(_numbers), _wire_type(op)
    sent = [each.detach().to(wire) for each in op.inputs]
    if op.reduction == "premul_sum":
        sent = [each * _factor for each in sent]
    is_p2p = op.kind in ("send", "recv")
    head = {
        "number": number,
        "group": groups.name_at_hub(op.group),
        "kind": op.kind,
        "type": str(op.dtype).removeprefix("torch."),
        "wire": str(wire).removeprefix("torch."),
        "width": wire.itemsize,
        "counts": op.counts,
        "expected": op.expected,
        "peer": op.peer,
        "reduction": op.reduction,
        "tag": op.tag,
        "batch": _batch if is_p2p and _batch is not None else -1,
        "site": sites.user_site(),
        "is_direct": _is_called_by_user(),
    }
    link.send("post", head, b"".join(map(bytes_of, sent)))
    _pending[number] = op, head
    return Work(op.outputs, (number,))


def _stream(number: int) -> tuple[str, int]:
    op, head = _pending[number]
    return head["group"], op.peer if op.kind in ("send", "recv") and head["batch"] < 0 else -1


def _deliver(number: int, site: sites.Site, is_last: bool = False) -> None:
    _, payload = link.ask("wait", {"number": number, "site": site, "is_last": is_last})
    op, _ = _pending.pop(number)
    if not payload or is_last:
        return
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        flat = torch.frombuffer(payload, dtype=torch.uint8).view(_wire_type(op))
        if op.reduction == "avg":
            flat = flat / op.group.size()
        parts = flat.split([each.numel() for each in op.outputs])  # type: ignore[no-untyped-call]
        for output, part in zip(op.outputs, parts, strict=True):
            # NCCL's write does not count as a change of version, either.
            with torch.inference_mode(output.is_inference()):
                output.data.copy_(part.view(output.shape))


def _wait(number: int) -> None:
    if number not in _pending:
        return
    site, stream = sites.user_site(), _stream(number)
    batch = _pending[number][1]["batch"]
    for each, (_, head) in list(_pending.items()):
        if _stream(each) == stream and (each <= number or 0 <= batch == head["batch"]):
            _deliver(each, site)


def synchronize() -> None:
    for number in list(_pending):
        _wait(number)


def finish() -> None:
    """A process does not end before its kernels have."""
    for number, (_, head) in list(_pending.items()):
        _deliver(number, head["site"], is_last=True)


def _kernel(name: str, schema: torch.FunctionSchema) -> Callable[..., Any]:
    names = [argument.name for argument in schema.arguments]

    def kernel(*args: Any) -> Any:
        given = dict(zip(names, args, strict=False))
        group = dist.ProcessGroup.unbox(given["process_group"])
        with torch._C.DisableTorchFunction():
            ops = ops_of(name, group, given, args[0], args[1])
            for op in ops:
                tensors = op.inputs + op.outputs
                require(
                    all(each.dtype == op.dtype for each in tensors),
                    "a collective's tensors must be of one type",
                )
                require(
                    op.peer < group.size(), f"a group of {group.size()} has no member {op.peer}"
                )
            works = [post(op) for op in ops]
        work = (
            works[0]
            if len(works) == 1
            else Work(list(args[0]), sum((each.numbers for each in works), ()))
        )
        if not schema.returns:
            work.wait()
            return None
        return work.boxed() if len(schema.returns) == 1 else (args[0], work.boxed())

    return kernel


@contextmanager
def _batched() -> Iterator[None]:
    global _batch
    is_outermost = _batch is None
    if is_outermost:
        _batch = next(_numbers)
    try:
        yield
    finally:
        if is_outermost:
            _batch = None


def _batch_isend_irecv(_: Function, p2p_op_list: list[dist.P2POp]) -> list[Any]:
    c10d._check_p2p_op_list(p2p_op_list)
    with _batched():
        works = [
            op.op(
                op.tensor,
                group=op.group,
                tag=op.tag,
                **{"group_dst" if op.op is dist.isend else "group_src": op.group_peer},
            )
            for op in p2p_op_list
        ]
    return [work for work in works if work is not None]


@contextmanager
def _coalescing(
    original: Function, group: Any = None, device: Any = None, async_ops: bool = False
) -> Iterator[Any]:
    """With a device, the backend would gather what is posted inside into one work."""
    first = next(_numbers)
    with _batched(), original(group, None, async_ops) as manager:
        yield manager
    work = Work([], tuple(number for number in _pending if number > first))
    if async_ops:
        manager.append(work)
    else:
        work.wait()


def _note_factor(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    global _factor
    for argument in (*args, *kwargs.values()):
        reduction = getattr(argument, "reduceOp", argument)
        if type(reduction).__name__ == "ReduceOp" and reduction == dist.ReduceOp.PREMUL_SUM:
            _factor = reduction.__getstate__()[1]
    return original(*args, **kwargs)


_library = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]


def install() -> None:
    for schema in torch._C._jit_get_all_schemas():
        space, _, name = schema.name.partition("::")
        if space == "c10d" and any(each.name == "process_group" for each in schema.arguments):
            _library.impl(name, _kernel(name, schema), "CPU")  # type: ignore[no-untyped-call]
    for name in [name for name in vars(dist.ProcessGroup) if "reduce" in name]:
        wrap(dist.ProcessGroup, name)(_note_factor)
    wrap(c10d, "batch_isend_irecv", dist)(_batch_isend_irecv)
    wrap(c10d, "_coalescing_manager", dist)(_coalescing)
    devices.on_synchronize.append(synchronize)
