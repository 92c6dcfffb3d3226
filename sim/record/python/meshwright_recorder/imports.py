"""What is imported before the fork, so that the ranks share its time and its memory."""

import ast
import contextlib
import importlib
import importlib.machinery
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

# These are slow to import, and keep no rank's identity from then.
SHARED = frozenset(
    (
        "accelerate",
        "datasets",
        "diffusers",
        "lightning",
        "megatron",
        "numpy",
        "pandas",
        "peft",
        "pytorch_lightning",
        "scipy",
        "torch",
        "torchdata",
        "torchtitan",
        "torchvision",
        "transformers",
        "trl",
    )
)


def import_torch() -> None:
    """Any optimizer imports Dynamo."""
    import torch

    # A pool of threads does not survive a fork. torchrun gives a rank one thread, too.
    torch.set_num_threads(1)
    for name in ("_dynamo", "distributed.fsdp", "distributed.tensor", "utils.serialization"):
        importlib.import_module(f"torch.{name}")
    # DTensor makes a fake mode for each new op, and each would read every source on the stack.
    fake_tensor = importlib.import_module("torch._subclasses.fake_tensor")
    vars(fake_tensor)["traceback"] = SimpleNamespace(**vars(traceback) | {"extract_stack": list})


def script_folder(words: list[str]) -> Path:
    """What Python puts first on its path."""
    return Path.cwd() if is_module(words) else Path(words[0]).resolve().parent


def is_module(words: list[str]) -> bool:
    return words[0] in ("-m", "--module")


def _source_of(module: str, folders: list[str]) -> Path | None:
    """Without importing the packages above it."""
    spec = None
    for part in module.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None:
            return None
        folders = list(
            getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations) or []
        )
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _leading_imports(
    file: Path, folder: Path, seen: set[Path]
) -> Iterator[tuple[str, list[str]] | None]:
    """Modules and the names taken from them. None where the code may change what an import does."""
    seen.add(file)
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            found: list[tuple[str, list[str]]] = [(alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
            found = [(node.module, [alias.name for alias in node.names])]
        else:
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            if not is_definition and any(word in ast.unparse(node) for word in ("environ", "sys.")):
                yield None
            continue
        for module, names in found:
            own = _source_of(module, [str(folder)])
            if own is None:
                yield module, names
            elif own not in seen:
                yield from _leading_imports(own, folder, seen)


def import_libraries_of(words: list[str]) -> None:
    """Whatever fails here fails again in the ranks, with its traceback."""
    folder = script_folder(words)
    sys.path.insert(0, str(folder))
    with contextlib.suppress(Exception):
        file = _source_of(words[1], sys.path) if is_module(words) else Path(words[0])
        for found in _leading_imports(file, folder, set()) if file else ():
            if found is None:
                break
            module, names = found
            if module.partition(".")[0] in SHARED:
                __import__(module, fromlist=names)
