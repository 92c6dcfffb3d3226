"""Gives the single rank the samples that the ranks read.

`source` is where they are put in: at the data `loader`, at the random `draws`, or at the model's
`inputs` and the loss's targets. The ranks' batches stand in one queue: each data rank's first, then
each one's second. This rank gets `joined` of them at a time, as one batch. That is `dp` if it reads
as often as they do, and 1 if it keeps the global batch by accumulating more. With
`joins_arrays`, what the script takes from NumPy is joined too.
"""

from collections import Counter, defaultdict
from typing import Any

import torch
from torch import Tensor

from meshwright_recorder import link
from meshwright_recorder.check import trees
from meshwright_recorder.check.loop import END_OF_EPOCH, Arguments, Source
from meshwright_recorder.check.placement import Groups
from meshwright_recorder.patching import Function

Event = dict[str, Any]
Key = tuple[Any, ...]


def _key(event: Event) -> Key:
    return event["what"], event.get("loader"), event.get("line")


def _checksum(values: list[Tensor]) -> float:
    return float(values[0].double().abs().sum()) if values else 0.0


def _share_among(values: Tensor, others: list[Tensor]) -> float:
    """Of `values`, those that are in `others` too, but for rounding."""
    known = torch.cat([torch.tensor([-torch.inf, torch.inf]), *others]).sort().values
    wanted = values.flatten().float().nan_to_num()
    above = torch.searchsorted(known, wanted)
    gaps = torch.minimum(known[above] - wanted, wanted - known[above - 1])
    return float((gaps <= 1e-5 * wanted.abs()).float().mean())


class Replay:
    def __init__(self, events: list[list[Event]], groups: Groups, how: link.Head) -> None:
        self.source: str = how["source"]
        self.joined: int = how["joined"]
        self.joins_arrays: bool = how.get("joins_arrays", False)
        self.accumulated = 1
        self.groups = groups
        self.recorded: list[dict[Key, list[Event]]] = [defaultdict(list) for _ in events]
        for rank, own in enumerate(events):
            for event in own:
                self.recorded[rank][_key(event)].append(event)
        self.data_ranks: list[list[int]] = [[] for _ in groups["dp"][0]]
        for rank, group in enumerate(groups["dp"]):
            self.data_ranks[group.index(rank)].append(rank)
        for peers in self.data_ranks:
            peers.sort(key=lambda rank: groups["pp"][rank].index(rank))
        self.loaders = {
            number for own in events for each in own for number in each.get("loaders", ())
        }
        self.counts: Counter[Key] = Counter()
        self.queued: Counter[Key] = Counter()  # The place in the queue.
        self.doubts: set[str] = set()  # Why a mismatch may be no fault of the script's.
        self.is_first_step = True
        self.checksum = 0.0
        self.inputs: dict[int, list[Tensor]] = defaultdict(list)  # By their place in a call.
        self.has_labels = False

    def accumulate(self) -> int:
        """For a loop that can be made to read this many times as often, in place of any joining."""
        self.accumulated = self.joined
        return self.accumulated

    def _readers(self, key: Key) -> list[int]:
        """One rank for each data rank, or none if some data rank had no such event."""
        found = [
            next((rank for rank in peers if key in self.recorded[rank]), -1)
            for peers in self.data_ranks
        ]
        return [] if -1 in found else found

    def _next(self, key: Key) -> list[tuple[int, int]]:
        """The ranks whose events make up this one, each with its number; none at the end."""
        readers, first = self._readers(key), self.queued[key]
        self.counts[key] += 1
        self.queued[key] += self.joined // self.accumulated
        places = range(first, self.queued[key]) if readers else ()
        chosen = [(readers[each % len(readers)], each // len(readers)) for each in places]
        is_there = all(number < len(self.recorded[rank][key]) for rank, number in chosen)
        return chosen if is_there else []

    def _events(self, key: Key) -> list[Event]:
        return [self.recorded[rank][key][number] for rank, number in self._next(key)]

    def batch(self, source: Source, read: Function) -> Any:
        key = ("batch", source.number, None)
        if self.source != "loader" or source.number not in self.loaders:
            return read()
        events = self._events(key)
        ends = [place for place, each in enumerate(events) if each["is_end"]]
        if ends:
            self.queued[key] += ends[0] - len(events) + len(self.data_ranks)
        if ends or not events:
            return END_OF_EPOCH
        # Each rank may read the global batch, and take its slice.
        if len(events) == len(self.data_ranks) and len({each["digest"] for each in events}) == 1:
            return events[0]["values"]
        if all(each["samples"] for each in events) and self._collates(source.loader, events):
            return self._collated(
                source.loader, [index for each in events for index in each["samples"]]
            )
        try:
            return trees.join([each["values"] for each in events])
        except trees.CannotJoinError:
            if not all(each["items"] for each in events):
                raise
            return source.loader.collate_fn([item for each in events for item in each["items"]])

    @staticmethod
    def _collated(loader: Any, indices: list[Any]) -> Any:
        return loader.collate_fn([loader.dataset[index] for index in indices])

    def _collates(self, loader: Any, events: list[Event]) -> bool:
        """Whether this loader makes the ranks' batches of their indices, padding and all."""
        try:
            return all(
                trees.digest(self._collated(loader, each["samples"])) == each["digest"]
                for each in events
            )
        except Exception:
            return False

    def _across_peers(self, key: Key, rank: int, number: int, wanted: torch.Size) -> Tensor:
        """A draw of one data rank, whose peers may each have drawn their own tokens."""
        own: Tensor = self.recorded[rank][key][number]["values"]
        for axis in ("sp", "tp"):
            peers = self.groups[axis][rank]
            for dimension in range(1, min(own.dim(), len(wanted))):
                if len(peers) > 1 and own.shape[dimension] * len(peers) == wanted[dimension]:
                    self.doubts.add(
                        "noise is drawn shard by shard, so the order of its tokens is a guess"
                    )
                    return torch.cat(
                        [self.recorded[peer][key][number]["values"] for peer in peers], dimension
                    )
        return own

    def draw(self, line: str, value: Tensor, is_training: bool) -> Tensor:
        key = ("draw", None, line)
        chosen = self._next(key)
        # What is drawn before a loader's first batch is its data set.
        if self.source == "loader" and not any(each[0] == "batch" for each in self.counts):
            return value
        if not chosen or not (is_training or self.source == "draws"):
            return value
        return self._joined_like(value, key, chosen, is_training)

    def array(self, line: str, value: Tensor) -> Tensor:
        key = ("array", None, line)
        chosen = self._next(key) if self.joins_arrays else []
        return self._joined_like(value, key, chosen, True) if chosen else value

    def _joined_like(
        self, value: Tensor, key: Key, chosen: list[tuple[int, int]], is_needed: bool
    ) -> Tensor:
        parts = [self._across_peers(key, rank, number, value.shape) for rank, number in chosen]
        if parts[0].shape == value.shape:
            if all(torch.equal(each, parts[0]) for each in parts):
                return parts[0]
            if (
                self.source != "loader"
                and value.dim()
                and all(each.shape == value.shape for each in parts)
            ):
                return torch.cat(parts)
        for dimension in range(value.dim()):
            others = {
                each.shape[:dimension] + each.shape[dimension + 1 :] for each in (*parts, value)
            }
            if (
                len(others) == 1
                and sum(each.shape[dimension] for each in parts) == value.shape[dimension]
            ):
                return torch.cat(parts, dimension)
        if is_needed:
            self.doubts.add(f"the ranks' random numbers of {key[2]} cannot be joined")
        return value

    def model_inputs(self, arguments: Arguments) -> Arguments:
        events = self._events(("inputs", None, None))
        own = trees.tensors(arguments)
        if self.source == "inputs" and events:
            if any(len(each["values"]) != len(own) for each in events):
                raise trees.CannotJoinError("the model takes other arguments on one rank")
            columns = zip(own, zip(*(each["values"] for each in events), strict=True), strict=True)
            rows = events[0]["rows"]
            own = [
                given
                if given.requires_grad
                # A mask or positions may be shared by all the samples.
                else parts[0]
                if not parts[0].dim() or len(parts[0]) != rows
                else trees.join(parts)
                for given, parts in columns
            ]
            arguments = trees.with_tensors(arguments, iter(own))
        if self.is_first_step:
            self.checksum += _checksum(own)
            for place, each in enumerate(own):
                self.inputs[place].append(each.flatten().float().nan_to_num())
        return arguments

    def evaluated(self) -> None:
        pass

    def model_output(self, output: Any) -> None:
        self.has_labels |= any(
            each.dim() == 0 and each.requires_grad for each in trees.tensors(output)
        )

    def loss_target(self, target: Tensor) -> Tensor:
        events = self._events(("target", None, None))
        if self.source != "inputs" or not events:
            return target
        self.has_labels = True
        joined: Tensor = trees.join([each["values"] for each in events])
        return joined

    def _in_first_step(self, rank: int, key: Key) -> list[Event]:
        return [each for each in self.recorded[rank].get(key, ()) if each["step"] == 0]

    def fitting_join(self) -> int:
        """With which this rank's reads in a step would use up the ranks'; 0 if there is none."""
        keys: list[Key] = [("batch", number, None) for number in self.loaders]
        found = set()
        for key in keys if self.source == "loader" else [("inputs", None, None)]:
            readers = self._readers(key)
            theirs, own = (
                len(self._in_first_step(readers[0], key)) if readers else 0,
                self.counts[key],
            )
            # A loader may be read one batch ahead.
            shares = [
                self.accumulated * len(readers) * (theirs - ahead) / (own - ahead)
                for ahead in ((0, 1) if self.source == "loader" else (0,))
                if min(theirs, own) > ahead
            ]
            whole = [int(each) for each in shares if each.is_integer()]
            found.add(self.joined if self.joined in whole else next(iter(whole), 0))
        return found.pop() if len(found) == 1 else 0

    def _has_the_ranks_inputs(self) -> bool:
        """Peers have copies of their data rank's inputs, or parts."""
        key = ("inputs", None, None)
        copies, parts, seen = 0.0, 0.0, set()
        for peers in self.data_ranks:
            first_stage = [rank for rank in peers if self.groups["pp"][rank][0] == rank]
            for rank in first_stage:
                events = self._in_first_step(rank, key)
                total = sum(_checksum(each["values"]) for each in events)
                digests = tuple(each["digest"] for each in events)
                copies += total if rank == first_stage[0] else 0
                parts += 0 if digests in seen else total
                seen.add(digests)
        return any(abs(self.checksum - each) <= 1e-5 * each for each in (copies, parts))

    def has_unreplayed_inputs(self) -> bool:
        """Whether an input that varies over the data ranks has other values here.

        Tokens are left out, as they may be padded to another length, and so are inputs that a
        script splits over peers, where a difference is its fault.
        """
        key = ("inputs", None, None)
        events = [self._in_first_step(peers[0], key) for peers in self.data_ranks]
        for peers, own in zip(self.data_ranks, events, strict=True):
            digests = [each["digest"] for each in own]
            first_stage = (rank for rank in peers if self.groups["pp"][rank][0] == rank)
            if not own or any(
                [each["digest"] for each in self._in_first_step(rank, key)] != digests
                for rank in first_stage
            ):
                return False
        # The last call's: a pipeline's first ones only find out shapes.
        for place, parts in enumerate(zip(*(own[-1]["values"] for own in events), strict=False)):
            varies = len({trees.digest(each) for each in parts}) > 1
            is_unpadded = parts[0].is_floating_point() or parts[0].dim() == 1
            if varies and is_unpadded and _share_among(parts[-1], self.inputs[place]) < 0.5:
                return True
        return False

    def why_other_samples(self) -> str:
        """At the first update: empty if this rank has had the samples that the ranks had."""
        if self.source == "loader":
            if self.fitting_join() == self.joined:
                return ""
            return "one rank reads another number of batches in a step than the ranks do"
        if self.source == "draws":
            return (
                ""
                if self._has_the_ranks_inputs()
                else "one rank reads other samples than the ranks do"
            )
        if self.fitting_join() != self.joined:
            return "one rank calls the model another number of times in a step than the ranks do"
        return (
            ""
            if self.has_labels
            else "the labels come from no DataLoader, and go into no loss of torch.nn"
        )
