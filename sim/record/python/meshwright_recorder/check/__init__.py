"""What `check` observes of a script's ranks, and gives to the single rank that they are held to."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from meshwright_recorder import context_parallel, link
from meshwright_recorder.check import (
    fused,
    observer,
    precision,
    reference,
    sharding_cache,
    size,
    steps,
)

SHOWN_BYTES = 2000


def prepare(settings: link.Head) -> None:
    """Each run has its own settings, so all is patched in the ranks."""


@contextmanager
def _output_only_on_exit() -> Iterator[None]:
    """The user has seen the script's output once. An exit has no other word on its cause."""
    with tempfile.TemporaryFile() as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
        try:
            yield
        except SystemExit as error:
            link.flush()
            output.seek(max(output.tell() - SHOWN_BYTES, 0))
            error.__notes__ = [output.read().decode(errors="replace")]
            raise


@contextmanager
def observe(settings: link.Head) -> Iterator[None]:
    size.limit_parameters(settings["spare_bytes"])
    context_parallel.install()
    fused.install()
    sharding_cache.install()
    precision.install(is_exact=settings["is_exact"])
    is_reference = "replay" in settings
    steps.install(reference.Reference(settings) if is_reference else observer.Observer(settings))
    with _output_only_on_exit() if settings["is_repeated"] else nullcontext():
        yield
