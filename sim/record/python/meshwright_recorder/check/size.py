"""Refuses a model that cannot fit, before its weights have been written."""

import weakref
from typing import Any

import torch
from torch import nn


def limit_parameters(spare_bytes: int) -> None:
    """`spare_bytes` is this rank's share of the machine."""
    made: list[weakref.ref[nn.Parameter]] = []
    total = 0

    def size_of(parameter: Any) -> int:
        is_plain = type(parameter) is nn.Parameter and not parameter.is_meta
        return int(parameter.nbytes) if is_plain else 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal total
        made.append(weakref.ref(parameter))
        total += size_of(parameter)
        if total > spare_bytes:
            # Some were sharded or dropped since, and some were registered twice.
            total = sum({id(each()): size_of(each()) for each in made}.values())
        if total > spare_bytes:
            raise MemoryError(
                f"a rank has made {total / 2**30:.3g} GiB of parameters, and its share of the "
                f"free memory is {spare_bytes / 2**30:.3g} GiB"
            )

    torch.nn.modules.module.register_module_parameter_registration_hook(count)
