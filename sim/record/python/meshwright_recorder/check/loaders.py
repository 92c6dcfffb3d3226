"""Lets a listener see, or replace, each batch of a data loader."""

import sys
from collections.abc import Iterator
from typing import Any

from torch.utils.data import dataloader

from meshwright_recorder.check.loop import END_OF_EPOCH, Listener, Source, is_event, loop, quiet
from meshwright_recorder.patching import Function, wrap


def watch_torchtitan(listener: Listener) -> None:
    if torchtitan := sys.modules.get("torchtitan.components.data.loader"):

        @wrap(torchtitan.GrainDataLoader, "__iter__")
        def _(original: Function, self: Any) -> Iterator[Any]:
            source, batches = _source_of(self), original(self)
            return iter(lambda: _next_batch(listener, source, lambda: next(batches)), None)

        # Its batches are packed to a fixed number of tokens and documents, and cannot be joined.
        if trainers := sys.modules.get("torchtitan.trainer"):

            @wrap(trainers.Trainer, "microbatch_generator")
            def _(original: Function, self: Any, loader: Any) -> Any:
                self.gradient_accumulation_steps *= listener.accumulate()
                return original(self, loader)


def _source_of(loader: Any) -> Source:
    if "_meshwright_number" not in vars(loader):
        vars(loader)["_meshwright_number"] = next(loop.loader_numbers)
    return Source(loader._meshwright_number, loader)


def watch_loaders(listener: Listener) -> None:
    @wrap(dataloader.DataLoader, "__init__")
    def _(original: Function, self: Any, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        _source_of(self)

    iterator = dataloader._BaseDataLoaderIter

    @wrap(iterator, "__init__")
    def _(original: Function, self: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        self._meshwright_source = _source_of(loader)
        with quiet():
            original(self, loader, *args, **kwargs)

    @wrap(iterator, "_reset")
    def _(original: Function, self: Any, /, *args: Any, **kwargs: Any) -> None:
        self._meshwright_source.indices.clear()
        original(self, *args, **kwargs)

    @wrap(iterator, "_next_index")
    def _(original: Function, self: Any) -> Any:
        with quiet():
            indices = original(self)
        self._meshwright_source.indices.append(indices)
        return indices

    @wrap(iterator, "__next__")
    def _(original: Function, self: Any) -> Any:
        source, fetcher = self._meshwright_source, getattr(self, "_dataset_fetcher", None)

        def collate(items: Any) -> Any:
            source.items = list(items)
            return self._collate_fn(items)

        is_stream = isinstance(self._dataset, dataloader.IterableDataset)  # type: ignore[attr-defined]
        if fetcher and is_stream and fetcher.auto_collation:
            fetcher.collate_fn = collate
        return _next_batch(listener, source, lambda: original(self))


def _next_batch(listener: Listener, source: Source, read: Function) -> Any:
    def read_or_end() -> Any:
        try:
            return read()
        except StopIteration:
            return END_OF_EPOCH

    if not is_event():
        return read()
    with quiet():
        batch = listener.batch(source, read_or_end)
    if isinstance(batch, str) and batch == END_OF_EPOCH:
        raise StopIteration
    return batch
