"""Python imports this as it starts, in every process of a job that `meshwright run` times.

It must parse under any Python 3, since a launch script may call tools that are written in one.
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path


def _start() -> None:
    if "MESHWRIGHT_TRIAL" in os.environ and sys.hexversion >= 0x03090000:
        from meshwright_trial.rank import prepare

        prepare()

    # The user's own module of this name comes next on the path.
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).parent]
    own = sys.modules.pop(__name__)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


_start()
