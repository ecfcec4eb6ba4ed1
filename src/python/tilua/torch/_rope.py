"""Rotary embedding. Its gradient is the same op, turning back."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua.torch._results import empty_heads, is_by_rows


@torch.library.custom_op("tilua::rope", mutates_args=())
def _rope(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool, inverse: bool, by_rows: bool
) -> Tensor:
    y = empty_heads(x, x.shape, by_rows)
    tilua.rope(x, cos, sin, out=y, positions=positions, interleaved=interleaved, inverse=inverse)
    return y


@_rope.register_fake
def _(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, interleaved: bool, inverse: bool, by_rows: bool
) -> Tensor:
    return empty_heads(x, x.shape, by_rows)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, *tables, ctx.interleaved, ctx.inverse, ctx.by_rows = inputs
    ctx.save_for_backward(*tables)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    return _rope(dy, *ctx.saved_tensors, ctx.interleaved, not ctx.inverse, ctx.by_rows), *[None] * 6


_rope.register_autograd(_backward, setup_context=_save)


def rope(x: Tensor, cos: Tensor, sin: Tensor, *, positions: Tensor | None = None, interleaved: bool = False) -> Tensor:
    """`tilua.rope`, with a gradient for x. If x is a transposed (B, S, H, D), so are the result and that gradient."""
    if torch.is_grad_enabled() and (cos.requires_grad or sin.requires_grad):
        raise ValueError("rope: a table requires a gradient, and would get none; detach it")
    y: Tensor = _rope(x, cos, sin, positions, interleaved, False, is_by_rows(x))
    return y
