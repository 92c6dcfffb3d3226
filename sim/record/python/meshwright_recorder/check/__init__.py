"""What `check` observes of a script's ranks, and gives to the single rank that they are held to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from meshwright_recorder import link
from meshwright_recorder.check import observer, precision, reference, size, steps


def prepare(settings: link.Head) -> None:
    """Each run has its own settings, so all is patched in the ranks."""


@contextmanager
def observe(settings: link.Head) -> Iterator[None]:
    if settings["is_repeated"]:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    size.limit_parameters(settings["spare_bytes"])
    precision.install(is_exact=settings["is_exact"])
    is_reference = "replay" in settings
    steps.install(reference.Reference(settings) if is_reference else observer.Observer(settings))
    yield
