"""Where the ranks' pieces belong in the single rank's tensors.

A DTensor says so itself. For a shard made by hand it follows from the one dimension in which the
shards of one of the plan's groups add up to the whole.
"""

import itertools
import math
import re
from dataclasses import dataclass

import torch
from torch import Tensor

from meshwright_recorder.check.parameters import Piece

Shape = tuple[int, ...]
# By the name of one of the plan's axes: each rank's group.
Groups = dict[str, list[list[int]]]

# By name: the sizes of the sections that the single rank's weight fuses, or PADDED for a shard that
# is as large as the whole.
Cuts = dict[str, list[int] | str]
PADDED = "padded"

SPLITTING_AXES = ("tp", "etp", "ep", "ulysses", "sp", "ring", "dp_shard", "dp", "fsdp", "stage")
# How many matrices a projection of such a name commonly holds, each of them split by itself.
FUSED = {r"qkv|query_key_value|c_attn|in_proj": 3, r"gate_up|fc1|w1[23]|kv|gate_and_up": 2}
# Shards that add up to more than the whole are padded if they are of a vocabulary, and else copies.
VOCABULARY = r"emb|vocab|head|wte|output_layer|table"


@dataclass(frozen=True)
class Ranks:
    weights: list[dict[str, Piece]]  # By rank and name, at the first step.
    sections: list[dict[str, list[int]]]  # Likewise, as fused.py has seen them.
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
    fitting: list[tuple[bool, bool, int, str]] = []
    for axis in SPLITTING_AXES:
        members = ranks.groups[axis][rank]
        pieces = [ranks.weights[member].get(name) for member in members]
        shards = [each for each in pieces if each is not None and len(each.shape) == len(own.shape)]
        if len(shards) < max(len(pieces), 2) or any(
            members == ranks.groups[each][rank] for each in taken
        ):
            continue
        sizes = [each.shape[dimension] for each in shards]
        surplus = sum(sizes) - whole
        is_padded = surplus < sizes[0] or own.split is not None or re.search(VOCABULARY, name)
        if surplus == 0 or (
            surplus > 0 and len(set(sizes)) == 1 and (is_padded or surplus % whole == 0)
        ):
            are_copies = all(torch.equal(each.values, own.values) for each in shards)
            fitting.append(
                (are_copies and own.split is None, sum(sizes) != whole, len(fitting), axis)
            )
    return min(fitting)[-1] if fitting else None


def _rows(sizes: list[int], member: int, sections: list[int], is_padded: bool) -> Tensor:
    """Of the whole, for that member's shard. Rows past the whole are padding."""
    start, size, full = sum(sizes[:member]), sizes[member], sum(sections)
    if is_padded or len(set(sizes)) > 1:
        return torch.arange(start, start + size)
    # With fewer KV heads than members, neighbours hold copies of one.
    copies = sum(sizes) // full
    shards = len(sizes) // copies
    if any(each % shards for each in sections):
        sections = [full]
    starts = itertools.accumulate(sections, initial=0)
    return torch.cat(
        [
            first + member // copies * (width // shards) + torch.arange(width // shards)
            for first, width in zip(starts, sections, strict=False)
        ]
    )


def place(rank: int, name: str, whole: Shape, ranks: Ranks, cuts: Cuts) -> Tensor | None:
    """For each element of the rank's tensor, flattened, its index in the whole; -1 for padding."""
    own, cut = ranks.weights[rank][name], cuts.get(name, [])
    if len(own.shape) != len(whole):
        if len(own.shape) != 1:
            return None
        whole = (math.prod(whole),)
    # Megatron pads a small vocabulary until each shard is as large as the whole.
    is_marked = own.split is not None and "expert" not in name and len(ranks.groups["tp"][rank]) > 1
    known_dimension = own.split[0] if own.split and is_marked else 0 if cut == PADDED else None
    indices = torch.arange(math.prod(whole)).view(whole)
    taken: list[str] = []
    for dimension, (size, full) in enumerate(zip(own.shape, whole, strict=True)):
        if size == full and dimension != known_dimension:
            continue
        if (axis := _group_along(dimension, full, rank, name, ranks, taken)) is None:
            return None
        taken.append(axis)
        members = ranks.groups[axis][rank]
        sizes = [ranks.weights[member][name].shape[dimension] for member in members]
        matrices = own.split[1] if own.split and full % own.split[1] == 0 else 1
        sections = (
            cut if isinstance(cut, list) and sum(cut) == full else [full // matrices] * matrices
        )
        may_be_copies = full % size == sum(sizes) % full == 0 and not re.search(VOCABULARY, name)
        rows = _rows(sizes, members.index(rank), sections, sum(sizes) > full and not may_be_copies)
        indices = indices.index_select(dimension, rows.clamp(max=full - 1))
        indices = indices.index_fill(dimension, (rows >= full).nonzero().flatten(), -1)
    return indices.flatten()


def other_cuts(
    ranks: Ranks,
    names: list[dict[str, str]],
    shapes: dict[str, Shape],
    own_sections: dict[str, list[int]],
) -> list[Cuts]:
    """What else the shards may be, if they do not compute the whole as contiguous blocks."""
    seen: Cuts = {}
    named: Cuts = {}
    padded: Cuts = {}
    for rank, pieces in enumerate(ranks.weights):
        for name, piece in pieces.items():
            whole = shapes.get(names[rank][name])
            if whole == piece.shape and re.search(VOCABULARY, name):
                peer = ranks.weights[ranks.groups["tp"][rank][0]].get(name, piece)
                if piece.mesh_size == 1 and not torch.equal(peer.values, piece.values):
                    padded[name] = PADDED
            if whole is None or whole == piece.shape or len(whole) != len(piece.shape):
                continue
            # Sections of which one rank has more than the ranks have are heads.
            sections = own_sections.get(names[rank][name], [])
            if len(sections) == len(ranks.sections[rank].get(name, ())) > 1:
                seen[name] = sections
            elif not sections and (
                count := next((n for each, n in FUSED.items() if re.search(each, name)), 0)
            ):
                full = next(
                    full for size, full in zip(piece.shape, whole, strict=True) if size != full
                )
                named[name] = [full // count] * count
    guesses = [seen, seen | named, seen | padded, seen | named | padded]
    return [each for number, each in enumerate(guesses) if each and each not in guesses[:number]]
