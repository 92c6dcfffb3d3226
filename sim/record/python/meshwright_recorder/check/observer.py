"""Tells the hub what one of the ranks read and computed.

Heads are for the rules, and hold digests. Payloads are for the single rank, and hold the values of
the first steps.
"""

import io
import math
import pickle
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from meshwright_recorder import link, sites
from meshwright_recorder.check import fused, parameters, precision, trees
from meshwright_recorder.check.loop import END_OF_EPOCH, Arguments, Source, Update
from meshwright_recorder.check.parameters import Piece
from meshwright_recorder.patching import Function

# Of each kind of event, so that a loop with no optimizer does not fill the hub.
MOST_EVENTS = 4096


_DIRECTIONS = torch.randn(2, 2**16, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def sketch(values: Tensor) -> list[float] | None:
    """The norm and two random projections, whose differences estimate a distance."""
    width = min(len(values), _DIRECTIONS.shape[1]) or 1
    folded = torch.nn.functional.pad(values.double(), (0, -len(values) % width)).view(-1, width)
    found = torch.cat([values.double().norm()[None], _DIRECTIONS[:, :width] @ folded.sum(0)])
    return found.tolist() if found.isfinite().all() else None


def part_of(piece: Piece) -> str:
    """Equal for pieces that are the same part of what their ranks call that name."""
    index = piece.index
    return f"{piece.shape} {trees.digest(index) if isinstance(index, Tensor) else index}"


def _described(piece: Piece) -> link.Head:
    return {
        "name": piece.name,
        "part": part_of(piece),
        "sketch": sketch(piece.values),
        "is_whole": piece.is_whole,
        "mesh_size": piece.mesh_size,
        "is_constant": not len(piece.values) or bool((piece.values == piece.values[0]).all()),
    }


def _sampler_of(loader: Any) -> link.Head | None:
    sampler = getattr(
        getattr(loader, "batch_sampler", None), "sampler", getattr(loader, "sampler", None)
    )
    if type(sampler) is not DistributedSampler:
        return None
    return {
        "shards": sampler.num_replicas,
        "seed": sampler.seed + sampler.epoch if sampler.shuffle else 0,
    }


class Observer:
    def __init__(self, settings: link.Head) -> None:
        self.last_step: int = settings["steps"]
        self.kept_steps: int = settings["kept_steps"]
        self.budget: int = settings["kept_bytes"]
        self.step = 0
        self.counts: Counter[str] = Counter()
        self.unused: set[int] = set()  # Loaders that were read since the last forward pass.
        self.sent_weights = -1
        self.frozen: dict[str, str] = {}  # The digest of each, as it was last sent.
        self.was_evaluated = False

    def _tell(self, what: str, head: link.Head, values: dict[str, Any]) -> None:
        self.counts[what] += 1
        is_kept = self.step < self.kept_steps
        # Later steps are sampled ever more rarely: copies that have drifted stay apart.
        is_sampled = what == "update" and (self.step < 64 or self.step.bit_count() <= 2)
        if not is_sampled and (
            self.step >= max(self.kept_steps, 4) or self.counts[what] > MOST_EVENTS
        ):
            return
        head = {"what": what, "step": self.step, "site": sites.user_site(), **head}
        payload = io.BytesIO()
        if is_kept:
            try:
                torch.save({**head, **values}, payload)
            except (pickle.PicklingError, AttributeError, TypeError):
                payload = io.BytesIO()
        self.budget -= payload.tell()
        link.tell(head, payload.getvalue())

    def before_forward(self, step: int) -> None:
        pass

    def model_inputs(self, arguments: Arguments) -> Arguments:
        given = [each.detach().clone() for each in trees.tensors(arguments)]
        first = given[0] if given else torch.zeros(0)
        head = {
            "digest": trees.digest(given),
            "rows": first.shape[0] if first.dim() else 0,
            "loaders": sorted(self.unused),
        }
        self.unused.clear()
        self.was_evaluated = False
        self._tell("inputs", head, {"values": given})
        return arguments

    def evaluated(self) -> None:
        self.was_evaluated = True

    def accumulate(self) -> int:
        return 1

    def model_output(self, output: Any) -> None:
        pass

    def array(self, line: str, value: Tensor) -> Tensor:
        self._tell("array", {"line": line}, {"values": value.clone()})
        return value

    def loss_target(self, target: Tensor) -> Tensor:
        self._tell("target", {}, {"values": parameters.local(target).clone()})
        return target

    def batch(self, source: Source, read: Function) -> Any:
        batch = read()
        is_end = isinstance(batch, str) and batch == END_OF_EPOCH
        indices = source.indices.popleft() if source.indices and not is_end else None
        has_indices = isinstance(indices, list) and all(each is not None for each in indices)
        with torch._C.DisableTorchFunction():
            given = trees.tensors(batch)
            head = {
                "loader": source.number,
                "is_end": is_end,
                "digest": trees.digest(batch),
                "indices": trees.digest([str(each) for each in indices or ()])
                if has_indices
                else "",
                "rows": given[0].shape[0] if given and given[0].dim() else 0,
                "sampler": _sampler_of(source.loader),
            }
            self._tell(
                "batch",
                head,
                {
                    "values": batch,
                    "samples": indices if has_indices else None,
                    "items": source.items,
                },
            )
        if self.was_evaluated:  # What was read before fed no training.
            self.unused.clear()
        self.was_evaluated = False
        if not is_end:
            self.unused.add(source.number)
        return batch

    def draw(self, line: str, value: Tensor, is_training: bool) -> Tensor:
        head = {
            "line": line,
            "is_training": is_training,
            "digest": trees.digest(value),
            "dimensions": value.dim(),
            "count": value.numel(),
        }
        self._tell("draw", head, {"values": value.clone()})
        return value

    def update(self, update: Update) -> None:
        self.step = update.step
        is_first, self.sent_weights = self.sent_weights < update.step, update.step
        held = update.weights if is_first else []
        frozen = {
            each.piece.name: trees.digest(each.piece.values)
            for each in held
            if not each.tensor.requires_grad
        }
        held = [
            each
            for each in held
            if frozen.get(each.piece.name, "") != self.frozen.get(each.piece.name)
        ]
        self.frozen |= frozen
        if any(each.tensor.dtype in precision.NARROW for each in held):
            precision.note(precision.ROUNDING)
        weights = [each.piece for each in held]
        head = {
            "weights": [_described(each) for each in weights],
            "gradients": [_described(each) for each in update.gradients],
            "unnamed": update.unnamed,
            "clips": [
                [norm if math.isfinite(norm) else -1, min(limit, 1e300), site]
                for norm, limit, site in update.clips
            ],
        }
        buffers = parameters.buffers() if is_first else []
        head["buffers"] = [
            _described(each.piece.copied()) for each in buffers if each.piece.is_whole
        ]
        values = {
            "weights": weights,
            "gradients": update.gradients,
            "buffers": [each.piece.copied() for each in buffers if update.step == 0],
            "sections": fused.sections(update.weights),
        }
        self._tell("update", head, values)

    def after_update(self, step: int, is_complete: bool) -> None:
        if not is_complete and not 0 < self.last_step <= step:
            return
        self.step = step + 1
        if self.budget < 0:
            self.kept_steps = min(self.kept_steps, self.step)
        if 0 < self.last_step <= self.step:
            link.pause()
