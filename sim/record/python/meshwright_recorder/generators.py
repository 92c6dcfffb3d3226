"""The GPU's random generator.

It is the CPU's until the script seeds or sets it apart, as Megatron does for each `tp` rank. From
then on it serves dropout, and draws into tensors that were made on or moved to the GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from meshwright_recorder import cuda_api
from meshwright_recorder.patching import Function, wrap

FACTORIES = (torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal)
OF_A_TENSOR = (
    torch.rand_like,
    torch.randn_like,
    torch.randint_like,
    torch.bernoulli,
    torch.multinomial,
)
IN_PLACE = (Tensor.normal_, Tensor.uniform_, Tensor.bernoulli_, Tensor.random_, Tensor.exponential_)
DROPOUTS = (
    nn.functional.dropout,
    nn.functional.dropout1d,
    nn.functional.dropout2d,
    nn.functional.dropout3d,
    nn.functional.alpha_dropout,
    torch.dropout,
)
_INTO_A_TENSOR = frozenset(
    (*OF_A_TENSOR, *IN_PLACE, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_)
)

_Generator = torch.Generator
_gpu = _Generator()
_is_split = False


def is_split() -> bool:
    return _is_split


def mark_on_gpu(tensor: Tensor) -> None:
    if type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided:
        vars(tensor.untyped_storage())["is_on_gpu"] = True


def draws_on_gpu(
    func: Function, args: tuple[Any, ...], kwargs: dict[str, Any], asks_for_cuda: bool
) -> bool:
    if func in _INTO_A_TENSOR:
        tensor: Any = args[0] if args else kwargs.get("tensor", kwargs.get("input"))
        return type(tensor) in (Tensor, nn.Parameter) and "is_on_gpu" in vars(
            tensor.untyped_storage()
        )
    return func in DROPOUTS or (asks_for_cuda and func in FACTORIES)


@contextmanager
def of_gpu() -> Iterator[None]:
    of_cpu = torch.get_rng_state()
    torch.set_rng_state(_gpu.get_state())
    try:
        yield
    finally:
        _gpu.set_state(torch.get_rng_state())
        torch.set_rng_state(of_cpu)


def _split() -> torch.Generator:
    global _is_split
    if not _is_split:
        _gpu.set_state(torch.get_rng_state())
    _is_split = True
    return _gpu


def _seed_gpu(seed: int) -> None:
    """`torch.manual_seed(s); torch.cuda.manual_seed_all(s)` sets nothing apart."""
    fresh = _Generator().manual_seed(int(seed)).get_state()
    if _is_split or not torch.equal(fresh, torch.get_rng_state()):
        _split().set_state(fresh)


@contextmanager
def _fork_rng(
    _: Function, devices: Any = None, enabled: bool = True, *__: Any, **___: Any
) -> Iterator[None]:
    global _is_split
    saved = torch.get_rng_state(), _gpu.get_state(), _is_split
    try:
        yield
    finally:
        if enabled:
            torch.set_rng_state(saved[0])
            _gpu.set_state(saved[1])
            _is_split = saved[2]


class _DefaultGenerators:
    def __getitem__(self, index: int) -> torch.Generator:
        return _split()


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Generator)

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return _Generator()


def install() -> None:
    @wrap(torch.random, "manual_seed", torch)
    def _(original: Function, seed: int) -> Any:
        global _is_split
        _is_split = False
        return original(seed)

    wrap(torch.random, "fork_rng")(_fork_rng)

    def state(*_: Any, **__: Any) -> Tensor:
        return (_gpu if _is_split else torch.default_generator).get_state()

    answers: dict[str, Function] = {
        "manual_seed": _seed_gpu,
        "manual_seed_all": _seed_gpu,
        "initial_seed": lambda: (_gpu if _is_split else torch.default_generator).initial_seed(),
        "get_rng_state": state,
        "get_rng_state_all": lambda: [state()],
        "set_rng_state": lambda new_state, *_, **__: _split().set_state(new_state),
        "set_rng_state_all": lambda new_states: _split().set_state(new_states[0]),
    }
    for name, answer in answers.items():
        for module in (torch.cuda, torch.cuda.random):
            cuda_api.answer_outside_torch(module, name, answer)
    vars(torch.cuda)["default_generators"] = _DefaultGenerators()
    vars(torch)["Generator"] = _AnyGenerator("Generator", (_Generator,), {})
