"""Where the ranks' pieces belong in the single rank's tensors.

A DTensor says so itself. For a shard made by hand it follows from the one dimension in which the
shards of one of the plan's groups add up to the whole.
"""

import math
import re
from dataclasses import dataclass

import torch
from torch import Tensor

from meshwright_recorder.check.parameters import Piece

Shape = tuple[int, ...]
# By the name of one of the plan's axes: each rank's group.
Groups = dict[str, list[list[int]]]

SPLITTING_AXES = ("tp", "etp", "ep", "ulysses", "sp", "ring", "dp_shard", "dp", "fsdp", "stage")
# How many matrices a projection of such a name commonly holds, each of them split by itself.
FUSED = {r"qkv|query_key_value|c_attn|in_proj": 3, r"gate_up|fc1|w1[23]|kv|gate_and_up": 2}


@dataclass(frozen=True)
class Ranks:
    weights: list[dict[str, Piece]]  # By rank and name, at the first step.
    groups: Groups


def _numbers_under(names: list[str], prefix: str) -> list[int]:
    found = (re.match(r"(\d+)\.", name[len(prefix) :]) for name in names if name.startswith(prefix))
    return sorted({int(each[1]) for each in found if each})


def _renumber(names: list[dict[str, str]], wanted: list[str], prefix: str, groups: Groups) -> None:
    """Stages and owners of experts may each number their own part of a list from 0."""
    whole = _numbers_under(wanted, prefix)
    own = [_numbers_under(list(each.values()), prefix) for each in names]
    if set(whole) <= {number for each in own for number in each}:
        return
    for axis in ("pp", "ep", *SPLITTING_AXES):
        if all(sum(len(own[member]) for member in group) == len(whole) for group in groups[axis]):
            break
    else:
        return
    for rank, group in enumerate(groups[axis]):
        before = sum(len(own[member]) for member in group[: group.index(rank)])
        new = dict(zip(own[rank], whole[before:], strict=False))
        for given, name in names[rank].items():
            if name.startswith(prefix) and (found := re.match(r"(\d+)(\..*)", name[len(prefix) :])):
                names[rank][given] = f"{prefix}{new[int(found[1])]}{found[2]}"


def names_on_one_rank(ranks: Ranks, wanted: list[str]) -> list[dict[str, str]]:
    names = [{name: name for name in each} for each in ranks.weights]
    prefixes = {
        name[: found.start()] for name in wanted for found in re.finditer(r"(?<![^.])\d+\.", name)
    }
    for prefix in sorted(prefixes, key=len):
        _renumber(names, wanted, prefix, ranks.groups)
    # A last stage may hold a tied embedding under a name of its own.
    known = set(wanted)
    for rank, own in enumerate(ranks.weights):
        for name in (name for name in own if names[rank][name] not in known):
            twins = {
                names[peer][other.name]
                for peer in ranks.groups["pp"][rank]
                for other in ranks.weights[peer].values()
                if peer != rank
                and other.shape == own[name].shape
                and torch.equal(other.values, own[name].values)
            }
            if len(twins) == 1:
                names[rank][name] = twins.pop()
    return names


def _group_along(
    dimension: int, whole: int, rank: int, name: str, ranks: Ranks, taken: list[str]
) -> str | None:
    """The axis whose shards add up, but for padding; of several, one whose shards differ."""
    own = ranks.weights[rank][name]
    fitting = []
    for axis in SPLITTING_AXES:
        members = ranks.groups[axis][rank]
        pieces = [ranks.weights[member].get(name) for member in members]
        shards = [each for each in pieces if each is not None and len(each.shape) == len(own.shape)]
        if len(shards) < max(len(pieces), 2) or any(
            members == ranks.groups[each][rank] for each in taken
        ):
            continue
        sizes = [each.shape[dimension] for each in shards]
        is_padded = len(set(sizes)) == 1 and (
            sum(sizes) - whole < sizes[0] or own.split is not None
        )
        if sum(sizes) == whole or (sum(sizes) > whole and is_padded):
            are_copies = all(torch.equal(each.values, own.values) for each in shards)
            fitting.append(
                (are_copies and own.split is None, sum(sizes) != whole, len(fitting), axis)
            )
    return min(fitting)[-1] if fitting else None


def fused_matrices(piece: Piece) -> int:
    return next((count for pattern, count in FUSED.items() if re.search(pattern, piece.name)), 1)


def place(rank: int, name: str, whole: Shape, ranks: Ranks, assumes_fused: bool) -> Tensor | None:
    """For each element of the rank's tensor, flattened, its index in the whole; -1 for padding."""
    own = ranks.weights[rank][name]
    if len(own.shape) != len(whole):
        if len(own.shape) != 1:
            return None
        whole = (math.prod(whole),)
    indices = torch.arange(math.prod(whole)).view(whole)
    taken: list[str] = []
    for dimension, (size, full) in enumerate(zip(own.shape, whole, strict=True)):
        if size == full and not (
            own.split and own.split[0] == dimension and _is_padded_shard(rank, name, ranks)
        ):
            continue
        if (axis := _group_along(dimension, full, rank, name, ranks, taken)) is None:
            return None
        taken.append(axis)
        members = ranks.groups[axis][rank]
        sizes = [ranks.weights[member][name].shape[dimension] for member in members]
        start = sum(sizes[: members.index(rank)])
        matrices = max(
            own.split[1] if own.split else 1, fused_matrices(own) if assumes_fused else 1
        )
        if any(each % matrices for each in sizes) or sum(sizes) != full:
            matrices = 1
        own_rows = torch.arange(start // matrices, (start + size) // matrices)
        rows = (own_rows + torch.arange(matrices)[:, None] * (full // matrices)).flatten()
        indices = indices.index_select(dimension, rows.clamp(max=full - 1))
        indices = indices.index_fill(dimension, (rows >= full).nonzero().flatten(), -1)
    return indices.flatten()


def _is_padded_shard(rank: int, name: str, ranks: Ranks) -> bool:
    """Megatron pads a small vocabulary until each shard is as large as the whole."""
    return "expert" not in name and len(ranks.groups["tp"][rank]) > 1
