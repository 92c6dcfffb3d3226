"""What each of c10d's ops sends and receives, and what NCCL would refuse of its arguments."""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_KINDS: Any = dist.ReduceOp.RedOpType.__members__
REDUCTIONS = {int(value): name.lower() for name, value in _KINDS.items()}


@dataclass
class Op:
    kind: str
    group: dist.ProcessGroup
    inputs: list[Tensor]
    outputs: list[Tensor]
    # Elements: one count, or one for each member. All members must agree, but in an all-to-all.
    counts: list[int]
    expected: list[int] = field(default_factory=list)  # From each member, in an all-to-all.
    peer: int = -1  # The root, or the other end, by its place in the group.
    reduction: str = ""
    tag: int = 0

    @property
    def dtype(self) -> torch.dtype:
        return next((each.dtype for each in self.inputs + self.outputs), torch.float32)


def require(condition: bool, message: str) -> None:
    """What ProcessGroupNCCL checks before it launches anything."""
    if not condition:
        raise ValueError(message)


def _sizes(tensors: list[Tensor]) -> list[int]:
    return [each.numel() for each in tensors]


def _gathered(group: dist.ProcessGroup, output: Tensor, given: Tensor) -> Op:
    require(
        output.numel() == given.numel() * group.size(),
        "an all-gather's output must be the group's size times its input",
    )
    return Op("all_gather", group, [given], [output], [given.numel()] * group.size())


def _scattered(group: dist.ProcessGroup, output: Tensor, given: Tensor, reduction: str) -> Op:
    require(
        given.numel() == output.numel() * group.size(),
        "a reduce-scatter's input must be the group's size times its output",
    )
    counts = [output.numel()] * group.size()
    return Op("reduce_scatter", group, [given], [output], counts, reduction=reduction)


def _splits(tensor: Tensor, rows: list[int], size: int) -> list[int]:
    if not rows:
        require(
            len(tensor) % size == 0, "the group's size must divide an all-to-all's first dimension"
        )
        return [tensor.numel() // size] * size
    require(
        len(rows) == size and sum(rows) == len(tensor),
        "an all-to-all's splits must be one for each member, and add up to its first dimension",
    )
    return [count * (tensor.numel() // max(len(tensor), 1)) for count in rows]


def ops_of(
    name: str, group: dist.ProcessGroup, given: dict[str, Any], first: Any, second: Any
) -> list[Op]:
    """`first` and `second` are the op's leading arguments, whose names vary."""
    reduction = REDUCTIONS[given["reduce_op"].op()] if "reduce_op" in given else ""
    root, tag = given.get("root_rank", -1), given.get("tag", 0)
    is_root, size = root == group.rank(), group.size()
    match name:
        case "allreduce_" | "allreduce_coalesced_":
            return [
                Op("all_reduce", group, [t], [t], [t.numel()], reduction=reduction) for t in first
            ]
        case "reduce_":
            outputs = first if is_root else []
            return [
                Op("reduce", group, first, outputs, _sizes(first), peer=root, reduction=reduction)
            ]
        case "broadcast_":
            return [
                Op("broadcast", group, first if is_root else [], first, _sizes(first), peer=root)
            ]
        case "allgather_":
            require(
                len(first[0]) == size and first[0][group.rank()].numel() == second[0].numel(),
                "an all-gather needs an output for each member, its own as large as the input",
            )
            return [Op("all_gather", group, second, first[0], _sizes(first[0]))]
        case "allgather_coalesced_":
            columns = zip(second, zip(*first, strict=True), strict=True)
            return [
                Op("all_gather", group, [t], list(out), _sizes(list(out))) for t, out in columns
            ]
        case "_allgather_base_":
            return [_gathered(group, first, second)]
        case "allgather_into_tensor_coalesced_":
            return [_gathered(group, *pair) for pair in zip(first, second, strict=True)]
        case "reduce_scatter_":
            require(
                len(second[0]) == size and second[0][group.rank()].numel() == first[0].numel(),
                "a reduce-scatter needs an input for each member, its own as large as the output",
            )
            return [
                Op(
                    "reduce_scatter",
                    group,
                    second[0],
                    first,
                    _sizes(second[0]),
                    reduction=reduction,
                )
            ]
        case "_reduce_scatter_base_":
            return [_scattered(group, first, second, reduction)]
        case "reduce_scatter_tensor_coalesced_":
            return [
                _scattered(group, out, t, reduction) for out, t in zip(first, second, strict=True)
            ]
        case "gather_":
            return [
                Op("gather", group, second, first[0] if is_root else [], _sizes(second), peer=root)
            ]
        case "gather_into_tensor_":
            return [
                Op(
                    "gather",
                    group,
                    [second],
                    [first] if is_root else [],
                    [second.numel()],
                    peer=root,
                )
            ]
        case "scatter_":
            inputs = second[0] if is_root else []
            require(
                not is_root or _sizes(inputs) == _sizes(first) * size,
                "a scatter needs an input for each member, of the output's size",
            )
            return [Op("scatter", group, inputs, first, _sizes(first), peer=root)]
        case "alltoall_":
            require(
                len(first) == len(second) == size,
                "an all-to-all needs an input and an output for each member",
            )
            return [Op("all_to_all", group, second, first, _sizes(second), _sizes(first))]
        case "alltoall_base_":
            require(
                first.is_contiguous() and second.is_contiguous(), "NCCL needs contiguous tensors"
            )
            sent = _splits(second, given["input_split_sizes"], size)
            expected = _splits(first, given["output_split_sizes"], size)
            return [Op("all_to_all", group, [second], [first], sent, expected)]
        case "send":
            return [Op("send", group, first, [], _sizes(first), peer=given["dst"], tag=tag)]
        case "recv_":
            return [Op("recv", group, [], first, _sizes(first), peer=given["src"], tag=tag)]
        case "recv_any_source_":
            raise RuntimeError("NCCL cannot receive from any source: name `src`")
    return [Op("barrier", group, [], [], [0])]
