"""RMSNorm and LayerNorm. Beside y the op returns x + residual, or nothing if there is no residual."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua.torch._results import empty_sums


def _options(weight: Tensor | None, bias: Tensor | None, residual: Tensor | None, eps: float | None) -> Any:
    return {"weight": weight, "residual": residual, "eps": eps} | ({} if bias is None else {"bias": bias})


@torch.library.custom_op("tilua::norm", mutates_args=())
def _norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, residual: Tensor | None, eps: float | None, centred: bool
) -> tuple[Tensor, Tensor]:
    results = (tilua.layernorm if centred else tilua.rmsnorm)(x, **_options(weight, bias, residual, eps))
    return (results, x.new_empty(0)) if residual is None else (results[0], results[1])


@_norm.register_fake
def _(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, residual: Tensor | None, eps: float | None, centred: bool
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(0) if residual is None else residual.new_empty(x.shape)


@torch.library.custom_op("tilua::norm_backward", mutates_args=())
def _norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    ds: Tensor | None,
    eps: float | None,
    centred: bool,
) -> list[Tensor]:
    results = (tilua.layernorm_backward if centred else tilua.rmsnorm_backward)(
        dy, x, **_options(weight, bias, ds, eps)
    )
    return list(results) if isinstance(results, tuple) else [results]


@_norm_backward.register_fake
def _(
    dy: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    ds: Tensor | None,
    eps: float | None,
    centred: bool,
) -> list[Tensor]:
    return [dy.new_empty(dy.shape), *(empty_sums(dy, t.shape) for t in (weight, bias) if t is not None)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, weight, bias, residual, ctx.eps, ctx.centred = inputs
    ctx.has_residual = residual is not None
    ctx.save_for_backward(output[1] if ctx.has_residual else x, weight, bias)
    if not ctx.has_residual:
        ctx.mark_non_differentiable(output[1])


def _backward(ctx: Any, dy: Tensor, ds: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, bias = ctx.saved_tensors
    dx, *sums = _norm_backward(dy, x, weight, bias, ds if ctx.has_residual else None, ctx.eps, ctx.centred)
    dweight, dbias = None if weight is None else sums[0], None if bias is None else sums[-1]
    return dx, dweight, dbias, dx if ctx.has_residual else None, None, None


_norm.register_autograd(_backward, setup_context=_save)


def rmsnorm(
    x: Tensor, weight: Tensor | None = None, eps: float | None = None, *, residual: Tensor | None = None
) -> Any:
    """x / √(mean x² + eps) · weight. With `residual` it normalises the sum, and returns that too."""
    results = _norm(x, weight, None, residual, eps, False)
    return results[0] if residual is None else results


def layernorm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float | None = None,
    *,
    residual: Tensor | None = None,
) -> Any:
    """(x − mean) / √(variance + eps) · weight + bias. `residual` is as in `rmsnorm`."""
    results = _norm(x, weight, bias, residual, eps, True)
    return results[0] if residual is None else results
