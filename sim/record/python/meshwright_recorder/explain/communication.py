"""Records collectives, sends and receives, and copies between the host and the GPU."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import fsdp

from meshwright_recorder import collectives, devices, groups, link
from meshwright_recorder.c10d_ops import Op
from meshwright_recorder.patching import Function, wrap

from . import absent_ranks, fake, streams, trace, unknown_values

# A smaller copy takes no longer than a kernel's launch, and is costed as one.
LEAST_COPY = 1 << 20
# A ring passes as many bytes for each of these as for the op of a program that it is costed as.
_COSTED_AS = {
    "broadcast": "all_gather",
    "gather": "all_gather",
    "reduce": "reduce_scatter",
    "scatter": "reduce_scatter",
    "barrier": "all_reduce",
}
_numbers = itertools.count()
_posted: list[Op] = []
# DDP waits for these in C++, when the backward pass ends.
_futures: list["Work"] = []
# Sends less receives, among the ranks of this stage.
_unanswered = 0


class Work(collectives.Work):
    def __init__(self, result: list[Tensor], endings: list[Callable[[], None]]) -> None:
        super().__init__(result)
        self.endings = endings

    def wait(self, timeout: Any = None) -> bool:
        endings, self.endings, self.tensors = self.endings, [], []
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            for ending in endings:
                ending()
        return True

    def is_completed(self) -> bool:
        return self.wait()

    def get_future(self) -> torch.futures.Future[Any]:
        future: torch.futures.Future[Any] = torch.futures.Future()
        future.set_result(self.tensors)
        _futures.append(self)
        if torch._C._current_graph_task_id() < 0:
            wait_for_futures()
        return future


def wait_for_futures() -> None:
    while _futures:
        _futures.pop(0).wait()


def shared_use(sources: list[Tensor]) -> str:
    """What is made only of weights, or only of gradients, counts as those."""
    uses = {fake.contents_of(each).buffer.use for each in sources if each.dim()}
    return uses.pop() if uses in ({"weights"}, {"gradients"}) else "activations"


def _start(kind: str, elements: int, dtype: torch.dtype, **more: int) -> Callable[[], None]:
    """Returns its wait."""
    work = next(_numbers)
    event = {"is": kind, "work": work, "elements": max(1, elements), "type": trace.type_of(dtype)}
    trace.add({**event, "stream": streams.current(), **more})
    return lambda: trace.add({"is": "wait", "work": work, "stream": streams.current()})


def _refuse_peer(peer: int) -> NoReturn:
    trace.refuse(
        f"rank {link.rank()} and rank {peer} pass tensors as the stages of a pipeline do, and by "
        "the plan they are not",
        "give the plan the script's `pp` and `order`; in a ring, post each send with a receive",
        "mesh.script_group",
    )


def _transfer(op: Op) -> list[Callable[[], None]]:
    global _unanswered
    members, sends = groups.members(op.group), op.kind == "send"
    peer = members[op.peer]
    if absent_ranks.running_rank_of[peer] == link.rank():
        # Every rank of the stage does the same, so together they turn a ring.
        _unanswered += 1 if sends else -1
        endings = [lambda: _refuse_peer(peer) if _unanswered else None]
        if sends:
            return endings
        absent_ranks.deliver(op.outputs, None)
        return [
            *endings,
            _start("shift", sum(op.counts), op.dtype, group=trace.group_number(members)),
        ]
    if absent_ranks.running_rank_of[peer] != peer:
        _refuse_peer(peer)
    wait = _start("send" if sends else "receive", sum(op.counts), op.dtype, peer=peer)
    if sends:
        absent_ranks.send(op)
        return [wait]
    key = absent_ranks.expect(op)
    return [wait, lambda: absent_ranks.receive(op, key)]


def _elements(op: Op) -> int:
    """Of the whole tensor, for an op that cuts or joins one."""
    if op.kind in ("gather", "scatter"):
        return op.counts[0] * op.group.size()
    return max(sum(op.counts), sum(op.expected))


def _collective(ops: list[Op]) -> list[Callable[[], None]]:
    """Ops that are coalesced are one kernel."""
    for op in ops:
        absent_ranks.complete(op)
        use = shared_use(op.inputs)
        for each in op.outputs:
            buffer = fake.contents_of(each).buffer
            buffer.use = use if buffer.use == "activations" else buffer.use
    first = ops[0]
    if first.group.size() == 1:
        return []
    size = sum(_elements(op) * op.dtype.itemsize for op in ops)
    group = trace.group_number(groups.members(first.group))
    wait = _start(
        _COSTED_AS.get(first.kind, first.kind),
        size // first.dtype.itemsize,
        first.dtype,
        group=group,
    )
    # NCCL's backend keeps the tensors of a collective until it is waited for.
    return [wait, ops.clear]


def _note(op: Op) -> collectives.Work:
    _posted.append(op)
    return collectives.Work([])


def run(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One of c10d's ops. Its kernel checks and describes it, and gets a work of ours."""
    _posted.clear()
    result = op(*args, **kwargs)
    ops = _posted.copy()
    _posted.clear()
    if not ops:
        return result
    for each in ops:
        for tensor in each.inputs + each.outputs:
            fake.mark(tensor)
    is_transfer = ops[0].kind in ("send", "recv")
    outputs = [tensor for each in ops for tensor in each.outputs]
    work = Work(outputs, _transfer(ops[0]) if is_transfer else _collective(ops))
    if result is None:
        work.wait()
        return None
    dist.Work.unbox(result[-1] if isinstance(result, tuple) else result).wait()
    return (result[0], work.boxed()) if isinstance(result, tuple) else work.boxed()


def refuse_offload(*_: Any, **__: Any) -> NoReturn:
    trace.refuse(
        "the script offloads tensors to the host, and there is no stand-in for that",
        "cost it without offload, or describe it in a plan with `layout.offload`",
    )


def _is_on_gpu(tensor: Tensor) -> bool:
    return all(fake.contents_of(each).buffer.is_on_gpu for each in fake.local_parts(tensor))


def _copy_between(tensor: Tensor, to_gpu: bool) -> Tensor:
    """The clone is made as if on the host, so that the bus is charged for it and no kernel."""
    with torch._C.DisableTorchFunction():
        sources = [fake.contents_of(each).buffer for each in fake.local_parts(tensor)]
        places = [each.is_on_gpu for each in sources]
        phase, trace.phase = trace.phase, ""
        for each in sources:
            each.is_on_gpu = False
        copy = tensor.clone()
        trace.phase = phase
        for each, place in zip(sources, places, strict=True):
            each.is_on_gpu = place
        for part in fake.local_parts(copy):
            contents = fake.contents_of(part)
            contents.buffer.is_on_gpu, contents.is_offloaded = to_gpu, not to_gpu
            if part.nbytes >= LEAST_COPY:
                _start("copy", part.numel(), part.dtype)()
    return copy


def _to_gpu(result: Tensor, source: Any) -> Tensor:
    """The source may be a view of a whole data set, which stays on the host."""
    with torch._C.DisableTorchFunction():
        if result is not source:
            fake.mark(result)
        if _is_on_gpu(result):
            return result
        for part in fake.local_parts(result):
            if fake.contents_of(part).is_offloaded and part.nbytes >= LEAST_COPY and trace.phase:
                refuse_offload()
    return _copy_between(result, to_gpu=True)


def _to_host(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tensor = args[0]
    if tensor.is_meta or not _is_on_gpu(tensor):
        return func(*args, **kwargs)
    copy = _copy_between(tensor, to_gpu=False)
    trace.add({"is": "synchronize", "all": False})
    copy._is_on_host = True  # type: ignore[attr-defined]
    return copy


def _to_python(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """These read a tensor without any op."""
    for part in fake.local_parts(args[0]):
        unknown_values.note_read(part)
    return func(*args, **kwargs)


def install() -> None:
    collectives.post = _note
    devices.put_on_gpu = _to_gpu
    devices.handlers.update(
        {Tensor.cpu: _to_host, Tensor.tolist: _to_python, Tensor.numpy: _to_python}
    )
    wrap(fsdp.CPUOffloadPolicy, "__init__")(refuse_offload)
    wrap(torch.autograd.graph.save_on_cpu, "__init__")(refuse_offload)

    @wrap(fsdp.CPUOffload, "__init__")
    def _(original: Function, self: Any, offload_params: bool = False) -> None:
        if offload_params:
            refuse_offload()
        original(self, offload_params)
