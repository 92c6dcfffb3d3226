"""Whose code a frame is: the user's, a library's, or PyTorch's."""

import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FrameType

Site = tuple[str, int]

_NOBODYS = (sysconfig.get_path("stdlib") + "/", "<")
_RECORDER = f"{Path(__file__).parent}/"
_START = Path.cwd()
USER, LIBRARY, RUNTIME = range(3)


@cache
def owner(file: str) -> int:
    if file.startswith(_RECORDER) or file.startswith(sys.modules["torch"].__path__[0] + "/"):
        return RUNTIME
    if "/site-packages/" in file or "/dist-packages/" in file:
        return LIBRARY
    return RUNTIME if file.startswith(_NOBODYS) else USER


def is_recorder(file: str) -> bool:
    return file.startswith(_RECORDER)


@cache
def _shown(file: str) -> str:
    """As CI's annotations want it: from the folder in which the command was given."""
    path = _START / file
    return str(path.relative_to(_START) if path.is_relative_to(_START) else path)


def frames() -> Iterator[FrameType]:
    frame = sys._getframe(1).f_back
    while frame is not None:
        yield frame
        frame = frame.f_back


def innermost(lines: Iterable[Site]) -> Site:
    """`lines` are innermost first. Under `-m` of an installed package no code is the user's."""
    fallback = None
    for file, line in lines:
        if owner(file) == USER:
            return _shown(file), line
        if fallback is None and owner(file) == LIBRARY:
            fallback = _shown(file), line
    return fallback or ("", 0)


def user_site() -> Site:
    return innermost((frame.f_code.co_filename, frame.f_lineno) for frame in frames())
