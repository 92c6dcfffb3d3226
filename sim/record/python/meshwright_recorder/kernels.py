"""Stand-ins for what has no kernel on the CPU."""

import itertools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from meshwright_recorder import flash_attention, flex_attention
from meshwright_recorder.patching import Function, constant, wrap


def _compile(original: Function, model: Any = None, **options: Any) -> Any:
    """The wrapper stays, with its `_orig_mod`, and runs the code as it is written."""
    return original(model, backend="eager", disable=options.get("disable", False))


def _add_param_group(
    original: Function, self: torch.optim.Optimizer, param_group: dict[str, Any]
) -> None:
    original(self, param_group)
    if self.param_groups[-1].get("capturable"):
        self.param_groups[-1]["capturable"] = False


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor, group: Any) -> Tensor:
        ctx.group, whole = group, part.clone()
        dist.all_reduce(whole, group=group)
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(gradient, ctx.group), None


def _sync_batch_norm(original: Function, self: nn.SyncBatchNorm, x: Tensor) -> Any:
    if not self.training:
        return original(self, x)
    columns = x.transpose(0, 1).flatten(1).double()
    count = columns.new_full((len(columns),), columns.shape[1])
    local = torch.stack([count, columns.sum(1), columns.square().sum(1)])
    whole = _Sum.apply(local, self.process_group) if dist.is_initialized() else local
    count, total, squares = whole
    mean = total / count
    variance = squares / count - mean.square()
    if self.running_mean is not None and self.running_var is not None:
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        weight = self.momentum or 1 / int(self.num_batches_tracked)
        self.running_mean.lerp_(mean.detach().to(self.running_mean), weight)
        unbiased = variance * count / (count - 1)
        self.running_var.lerp_(unbiased.detach().to(self.running_var), weight)
    shape = (1, -1, *[1] * (x.dim() - 2))
    y = ((x - mean.view(shape)) * (variance + self.eps).rsqrt().view(shape)).to(x.dtype)
    return y * self.weight.view(shape) + self.bias.view(shape) if self.affine else y


_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _add_products_with_out_dtype() -> None:
    def kernel_for(product: Function) -> Function:
        def kernel(*args: Any, out: Tensor | None = None, **scales: Any) -> Any:
            result = product(*(each.to(args[-1]) for each in args[:-1]), **scales)
            return result if out is None else out.resize_as_(result).copy_(result)

        return kernel

    for name, overload in itertools.product(
        ("mm", "bmm", "addmm", "baddbmm"), ("dtype", "dtype_out")
    ):
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}.{overload}", "CPU"):
            _library.impl(f"{name}.{overload}", kernel_for(getattr(torch, name)), "CPU")  # type: ignore[no-untyped-call]


def _vector_norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The CPU's own adds squares one by one, and is off by 1e-4 where a GPU's tree is not."""
    wide = x.to(torch.promote_types(x.dtype, torch.float64))
    norm = torch.empty(0, dtype=torch.float64)
    torch.ops.aten.linalg_vector_norm.out(wide.detach(), ord, dim, keepdim, out=norm)
    return norm.to((dtype or x.dtype).to_real())


def install() -> None:
    _library.impl("linalg_vector_norm", _vector_norm, "CPU")  # type: ignore[no-untyped-call]
    _add_products_with_out_dtype()
    torch.compiler.set_stance("force_eager")
    wrap(torch, "compile")(_compile)
    wrap(torch.optim.Optimizer, "add_param_group")(_add_param_group)
    wrap(nn.SyncBatchNorm, "forward")(_sync_batch_norm)
    nn.parallel.DistributedDataParallel._passing_sync_batchnorm_handle = constant(None)  # type: ignore[method-assign]
    flash_attention.install()
    flex_attention.install()
