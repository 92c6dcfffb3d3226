"""Putting a function in place of one of PyTorch's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wrap(owner: Any, name: str, *also: Any) -> Callable[[Function], None]:
    """Decorates a function whose first argument is the original. `also` export it too."""

    def install(replacement: Function) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        for each in (owner, *also):
            setattr(each, name, patched)

    return install


def edit_arguments(owner: Any, name: str, *also: Any, **edits: Function) -> None:
    """Each edit maps the value of the argument of its name, if the caller gives one."""
    signature = inspect.signature(getattr(owner, name))

    @wrap(owner, name, *also)
    def edited(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for key in edits.keys() & bound.arguments.keys():
            bound.arguments[key] = edits[key](bound.arguments[key])
        return original(*bound.args, **bound.kwargs)


def constant(value: Any) -> Function:
    """A new function each time: Dynamo refuses one object under two of PyTorch's names."""
    return lambda *_, **__: value
