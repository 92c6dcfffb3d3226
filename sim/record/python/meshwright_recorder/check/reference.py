"""The single rank. It starts each step from the ranks' weights, and measures their gradients
against its own; sim/record/script_parity.cpp judges the figures."""

import io
from collections import defaultdict

import torch
from torch import Tensor

from meshwright_recorder import link
from meshwright_recorder.check import fused, gradients, parameters, placement, steps, trees
from meshwright_recorder.check.loop import Update
from meshwright_recorder.check.parameters import Held, Piece
from meshwright_recorder.check.replay import Event, Replay


def _finite(value: Tensor) -> float:
    return float(value.nan_to_num(1e300, 1e300, -1e300))


def _distances(theirs: Tensor, own: Tensor) -> link.Head:
    theirs, own = theirs.double(), own.double()
    return {
        "norm": _finite(theirs.norm()),
        "reference_norm": _finite(own.norm()),
        "product": _finite(theirs @ own),
        "distance": _finite((theirs - own).norm()),
        "largest": _finite((theirs - own).abs().max()),
    }


class Reference(Replay):
    def __init__(self, settings: link.Head) -> None:
        events: list[list[Event]] = [[] for _ in settings["groups"]["dp"]]
        for number, rank in enumerate(settings["payloads"]):
            events[rank].append(torch.load(io.BytesIO(link.fetch(number)), weights_only=False))
        super().__init__(events, settings["groups"], settings["replay"])
        self.last_step: int = settings["steps"]
        self.cuts: placement.Cuts = settings["replay"].get("cuts", {})
        # By kind and step, then by rank.
        self.pieces: dict[tuple[str, int], list[list[Piece]]] = defaultdict(
            lambda: [[] for _ in events]
        )
        for rank, own in enumerate(events):
            for event in (each for each in own if each["what"] == "update"):
                for kind in ("weights", "gradients", "buffers"):
                    self.pieces[kind, event["step"]][rank] += event[kind]
        first = [{each.name: each for each in own} for own in self.pieces["weights", 0]]
        sections: list[dict[str, list[int]]] = [
            next((each["sections"] for each in own if each["what"] == "update"), {})
            for own in events
        ]
        self.ranks = placement.Ranks(first, sections, settings["groups"])
        self.names: list[dict[str, str]] = []
        self.places: dict[tuple[int, str, tuple[int, ...]], Tensor | None] = {}
        self.loaded: dict[str, tuple[int, Tensor]] = {}  # By name: the step, and the values.
        self.ready: tuple[int, list[str]] = (-1, [])
        self.checked_step = -1
        self.unloaded: set[str] = set()

    def _located(
        self, rank: int, piece: Piece, whole: tuple[int, ...]
    ) -> tuple[Tensor, Tensor] | None:
        """The piece's indices in the whole, and its values, without padding."""
        key = (rank, piece.name, whole)
        if key not in self.places:
            self.places[key] = placement.place(*key, self.ranks, self.cuts)
        if (every := self.places[key]) is None:
            return None
        indices = every[piece.index]
        return indices[indices >= 0], piece.values[indices >= 0]

    def _by_name(
        self, kind: str, step: int, held: list[Held]
    ) -> dict[str, list[tuple[int, Piece]]]:
        """A tied weight's pieces go by its first name."""
        first: dict[tuple[int, str], str] = {}
        tied = {
            each.piece.name: first.setdefault((id(each.tensor), str(each.within)), each.piece.name)
            for each in held
        }
        found = defaultdict(list)
        for rank, own in enumerate(self.pieces[kind, step]):
            for piece in (each for each in own if each.name in self.names[rank]):
                name = self.names[rank][piece.name]
                found[tied.get(name, name)].append((rank, piece))
        return found

    def _load_buffers(self) -> None:
        for each in parameters.buffers():
            if f"buffer {each.piece.name}" in self.loaded:
                continue
            theirs = [
                piece
                for own in self.pieces["buffers", 0]
                for piece in own
                if piece.name == each.piece.name
            ]
            if theirs and all(
                len(piece.values) == each.piece.values.numel()
                and torch.equal(piece.values, theirs[0].values)
                for piece in theirs
            ):
                each.piece.values.data.copy_(theirs[0].values.view(each.piece.values.shape))
            self.loaded[f"buffer {each.piece.name}"] = 0, each.piece.values

    def before_forward(self, step: int) -> None:
        held = steps.all_weights()
        ready = step, [each.piece.name for each in held]
        if self.ready == ready:
            return
        self.ready = ready
        for optimizer in steps.live_optimizers():
            gradients.trace(steps.tensors_of(optimizer), held)
        self.names = placement.names_on_one_rank(self.ranks, [each.piece.name for each in held])
        trained = {
            (rank, each.name)
            for rank, own in enumerate(self.pieces["gradients", step])
            for each in own
        }
        # A frozen weight is sent only when it has changed.
        latest: dict[str, list[tuple[int, Piece]]] = {}
        for each_step in range(step + 1):
            latest |= self._by_name("weights", each_step, held)
        for own in (each.piece for each in held):
            whole = torch.full((own.values.numel(),), torch.nan)
            # The last to be written wins: the lowest rank, among those that train this weight.
            pieces = sorted(
                latest.get(own.name, []),
                key=lambda each: ((each[0], each[1].name) in trained, -each[0]),
            )
            for rank, piece in pieces:
                if (found := self._located(rank, piece, own.shape)) and len(whole) == torch.Size(
                    own.shape
                ).numel():
                    whole[found[0]] = found[1]
            if pieces and not whole.isnan().any():
                own.values.copy_(whole.view(own.values.shape))
                self.loaded[own.name] = step, own.values.flatten().to(torch.float32, copy=True)
        self._load_buffers()

    def _tell_parts(self, held: list[Held]) -> None:
        """Which of the ranks' pieces are copies of one another."""
        shapes = {each.piece.name: each.piece.shape for each in held}
        parts = [
            [rank, piece.name, f"{name} {trees.digest(found[0])}"]
            for name, pieces in self._by_name("weights", 0, held).items()
            for rank, piece in pieces
            if name in shapes
            and (found := self._located(rank, piece, shapes[name]))
            and len(found[0])
        ]
        unknown = sorted(self._by_name("weights", 0, held).keys() - shapes.keys())
        link.tell({"what": "parts", "parts": parts, "only_on_ranks": unknown})

    def _tell_guesses(self, held: list[Held]) -> None:
        """What to try in place of this run's settings, should it find a mismatch."""
        shapes = {each.piece.name: each.piece.shape for each in held}
        cuts = placement.other_cuts(self.ranks, self.names, shapes, fused.sections(held))
        guesses: list[link.Head] = [{"cuts": each} for each in cuts]
        if self.source == "loader" and self.has_unreplayed_inputs():
            self.doubts.add("the model's inputs depend on random numbers that are not PyTorch's")
            guesses.append({"joins_arrays": True})
        link.tell({"what": "guesses", "guesses": guesses})

    def _note_unloaded(self, update: Update) -> None:
        seen = set()
        trained = {each.name for each in update.gradients}
        for each in update.weights:
            name, identity = each.piece.name, (id(each.tensor), str(each.within))
            step, values = self.loaded.get(name, (-1, each.piece.values))
            # The script may update a frozen model at any time, as it does an average.
            is_changed = each.tensor.requires_grad and not torch.equal(values, each.piece.values)
            # A model that first appears after a step is only there to be evaluated.
            matters = update.step == 0 or step >= 0 or name in trained
            if matters and identity not in seen and (step != update.step or is_changed):
                self.unloaded.add(name)
            seen.add(identity)

    def update(self, update: Update) -> None:
        if update.step >= self.last_step:
            link.stop()
        if not self.names:
            self.before_forward(update.step)
        if update.step != self.checked_step:
            self.checked_step, self.is_first_step = update.step, False
            if update.step == 0:
                self._tell_parts(update.weights)
                if why := self.why_other_samples():
                    link.tell({"what": "other_samples", "why": why, "joined": self.fitting_join()})
                    link.stop()
                self._tell_guesses(update.weights)
            self._note_unloaded(update)

        theirs = self._by_name("gradients", update.step, update.weights)
        compared, missing = [], []
        for own in update.gradients:
            if own.name in self.unloaded or len(own.values) != torch.Size(own.shape).numel():
                continue
            is_covered = own.values == 0
            for rank, piece in theirs[own.name]:
                if (found := self._located(rank, piece, own.shape)) and len(found[0]):
                    is_covered[found[0]] = True
                    compared.append(
                        {
                            "name": own.name,
                            "rank": rank,
                            **_distances(found[1], own.values[found[0]]),
                        }
                    )
            if not is_covered.all():
                missing.append(own.name)
        link.tell(
            {
                "what": "compared",
                "step": update.step,
                "norm": _finite(
                    torch.tensor([each.values.norm() for each in update.gradients]).double().norm()
                ),
                "pieces": compared,
                "missing": missing,
                "unloaded": sorted(self.unloaded),
                "unnamed": update.unnamed,
                "clips": [
                    _finite(torch.tensor(norm, dtype=torch.float64)) for norm, *_ in update.clips
                ],
                "doubts": sorted(self.doubts),
            }
        )

    def after_update(self, step: int, is_complete: bool) -> None:
        if is_complete and step + 1 >= self.last_step:
            link.stop()
