"""Holds a rank that is about to save a checkpoint, until its supervisor ends the job."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from meshwright_trial import link, position
from meshwright_trial.imports import Action
from meshwright_trial.steps import StepTimer


def _guarded(
    save: Callable[..., Any], timer: StepTimer, target: str | None = None
) -> Callable[..., Any]:
    """`target` names the second argument, if that is the file."""

    @functools.wraps(save)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        file = (args[1] if len(args) > 1 else kwargs.get(target)) if target else None
        # That is how tensors are pickled.
        if not link.is_open() or isinstance(file, io.BytesIO):
            return save(*args, **kwargs)
        # Until there is a figure to report, a local file goes to the scratch folder. It may be a
        # cache of data, or the script may save after every step.
        if timer.seen < 2 and isinstance(file, (str, os.PathLike, io.BufferedWriter)):
            result = save(*args, **kwargs)
            timer.restart_after_save()
            return result
        timer.report(wait=True)
        site = position.site_of(position.lines_from(sys._getframe()))
        link.say({"fault": link.SAVING, "error": "", "site": site})
        return link.await_hang_up()

    return guarded


def guard_torch(torch: Any, timer: StepTimer) -> None:
    torch.save = torch.serialization.save = _guarded(torch.save, timer, "f")


def library_guards(timer: StepTimer) -> dict[str, Action]:
    def guard_checkpoint(module: Any) -> None:
        for name in ("save", "async_save"):
            setattr(module, name, _guarded(getattr(module, name), timer))

    def guard_safetensors(module: Any) -> None:
        module.save_file = _guarded(module.save_file, timer, "filename")

    return {
        "torch.distributed.checkpoint.state_dict_saver": guard_checkpoint,
        "safetensors.torch": guard_safetensors,
    }
