"""The user's real data loader, built as each data rank would."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Sized
from typing import Any

from torch.utils.data import DataLoader, Subset, default_collate

import meshwright
from meshwright import _native
from meshwright._calls import Plan, result_of
from meshwright.testing._mesh import some_world
from meshwright.testing._rank import as_rank

Shard = list[Hashable]

# Two unseeded shuffles of a small data set often agree, so one equal reading is not enough.
_REREADS = 8


def _hashable(sample: Any) -> Hashable:
    if hasattr(sample, "tolist"):
        sample = sample.tolist()
    if isinstance(sample, Mapping):
        sample = list(sample.values())
    return tuple(map(_hashable, sample)) if isinstance(sample, (list, tuple)) else sample


def _rows(batch: Any) -> list[Any]:
    """Undoes `default_collate`, which keeps a sample's structure and stacks its leaves."""
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if not isinstance(batch, (list, tuple)):
        return list(batch) if getattr(batch, "ndim", 0) > 0 else [batch]
    if all(isinstance(each, (str, bytes, int, float)) for each in batch):
        return list(batch)
    return list(zip(*map(_rows, batch), strict=True))


def _samples_of(loader: Iterable[Any]) -> Callable[[Any], Iterable[Any]]:
    """How to cut one of its batches into samples."""
    if not isinstance(loader, DataLoader) or loader.collate_fn is default_collate:
        return _rows
    if loader.batch_sampler is None:
        return lambda sample: [sample]
    # A collate function of the user's gives a list of samples, or stacks them as PyTorch would.
    return lambda batch: batch if isinstance(batch, list) else _rows(batch)


def _size_of(loader: Iterable[Any], shards: list[Shard]) -> int:
    dataset = getattr(loader, "dataset", None)
    if not isinstance(dataset, Sized):
        raise ValueError("the loader has no `dataset` with a length: give `samples`")
    if len(set().union(*shards)) > len(dataset):
        if not isinstance(dataset, Subset) or not isinstance(dataset.dataset, Sized):
            raise ValueError("each loader's `dataset` is only a part of the data: give `samples`")
        return len(dataset.dataset)
    return len(dataset)


def _fail(rule: str, message: str, remedy: str, ranks: Sequence[int] = ()) -> None:
    __tracebackhide__ = True
    result_of(_native.fault(rule, message, remedy, list(ranks)))


def check_loader(
    plan: Plan,
    make_loader: Callable[[int, int], Iterable[Any]],
    *,
    samples: int | None = None,
    identify: Callable[[Any], Iterable[Any]] | None = None,
) -> list[Shard]:
    """Reads an epoch on each data rank, and returns what each read.

    `make_loader(data_rank, data_world)` builds the loader. While it does and while that is read,
    this process answers as a rank of that data rank. `identify(batch)` gives something for each
    sample that tells it from all others: by default its contents. `samples` is the size of the
    data set, by default that of `loader.dataset`.
    """
    __tracebackhide__ = True
    report = meshwright.ranks(plan)
    data_groups = report["groups"]["dp"]
    data_world = len(data_groups[0])

    def read(rank: int) -> tuple[Shard, int, Iterable[Any]]:
        with as_rank(rank, report["gpu"][rank]):
            loader = make_loader(report["data_rank"][rank], data_world)
            cut = identify or _samples_of(loader)
            batches = [list(map(_hashable, cut(batch))) for batch in loader]
        return [each for batch in batches for each in batch], len(batches), loader

    shards, steps = [], []
    with some_world(report["world_size"]):
        for first, last in zip(data_groups[0], data_groups[-1], strict=True):
            shard, batches, loader = read(first)
            if (other := read(last)[0]) != shard:
                _name_difference((first, shard), (last, other), lambda rank: read(rank)[0])
            shards.append(shard)
            steps.append(batches)

    _check_epoch(shards, steps, samples or _size_of(loader, shards), data_groups[0])
    return shards


def _name_difference(
    one: tuple[int, Shard], other: tuple[int, Shard], read: Callable[[int], Shard]
) -> None:
    """Blames the ranks only if each keeps reading what it read; otherwise chance is the cause."""
    __tracebackhide__ = True
    first, last = one[0], other[0]
    for rank, shard in [one, other] * _REREADS:
        if first == last or read(rank) != shard:
            _fail(
                "data.shuffle",
                f"two loaders that were built alike for rank {rank} read different samples",
                "seed the shuffle; if samples are augmented at random, give `identify`",
                [rank],
            )
    _fail(
        "data.peers_differ",
        f"ranks {first} and {last} have one data rank, but their loaders read different samples",
        "give the sampler the data rank and the number of data ranks, not those of the world",
        [first, last],
    )


def _check_epoch(shards: list[Shard], steps: list[int], samples: int, ranks: list[int]) -> None:
    """A sampler may pad the shards to one length, or drop what makes no whole step."""
    __tracebackhide__ = True
    counts = Counter(sample for shard in shards for sample in shard)
    repeats = counts.total() - len(counts)
    if repeats > -samples % len(shards):
        [(sample, times)] = counts.most_common(1)
        _fail(
            "data.shared_shard",
            f"an epoch reads {repeats} samples again, one of them {times} times",
            "give each data rank its own shard of one shuffle; for equal samples, give `identify`",
            [rank for rank, shard in zip(ranks, shards, strict=True) if sample in shard],
        )
    step = max(1, counts.total() // max(1, *steps))
    if samples - len(counts) > samples % step or not counts:
        _fail(
            "data.world",
            f"an epoch of all {len(shards)} data ranks reads {len(counts)} of {samples} samples",
            f"tell the sampler that there are {len(shards)} shards",
        )
    if len(set(steps)) > 1:
        _fail(
            "data.uneven_steps",
            f"some ranks have {max(steps)} batches in an epoch, and others {min(steps)}",
            "drop or pad the last step",
            [rank for rank, count in zip(ranks, steps, strict=True) if count == max(steps)],
        )
