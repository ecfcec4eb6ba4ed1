"""Attention."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua.torch._packing import layout_in, pack, traced_layout_in, unpack
from tilua.torch._results import empty_heads, empty_sums, is_by_rows


def _empty_out(q: Tensor, v: Tensor) -> Tensor:
    return empty_heads(q, (*q.shape[:-1], *v.shape[-1:]), is_by_rows(q))


@torch.library.custom_op("tilua::attention", mutates_args=())
def _attention(
    q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None, tensors: list[Tensor], options: str
) -> tuple[Tensor, Tensor]:
    out, lse = tilua.attention(q, k, v, out=_empty_out(q, v), sinks=sinks, **unpack(tensors, options))
    return out, lse


@_attention.register_fake
def _(
    q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None, tensors: list[Tensor], options: str
) -> tuple[Tensor, Tensor]:
    traced_layout_in(tensors, options)
    return _empty_out(q, v), empty_sums(q, q.shape[:3] if q.dim() == 4 else (q.shape[1], q.shape[0]), keeps_f64=True)


@torch.library.custom_op("tilua::attention_backward", mutates_args=())
def _attention_backward(
    operands: list[Tensor], sinks: Tensor | None, tensors: list[Tensor], options: str
) -> list[Tensor]:
    dout, q, k, v, out, lse = operands
    return list(tilua.attention_backward(dout, q, k, v, out, lse, sinks=sinks, **unpack(tensors, options)))


@_attention_backward.register_fake
def _(operands: list[Tensor], sinks: Tensor | None, tensors: list[Tensor], options: str) -> list[Tensor]:
    gradients = [t.new_empty(t.shape) for t in operands[1:4]]
    return gradients if sinks is None else [*gradients, empty_sums(operands[1], sinks.shape, keeps_f64=True)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    q, k, v, sinks, tensors, ctx.options = inputs
    ctx.layout = layout_in(tensors, ctx.options)
    ctx.save_for_backward(q, k, v, *output, sinks, *tensors)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, dout: Tensor, _: None) -> tuple[Any, ...]:
    q, k, v, out, lse, sinks, *tensors = ctx.saved_tensors
    dq, dk, dv, *dsinks = _attention_backward([dout, q, k, v, out, lse], sinks, tensors, ctx.options)
    return dq, dk, dv, dsinks[0] if dsinks else None, [None] * len(tensors), None


_attention.register_autograd(_backward, setup_context=_save)


def attention(q: Tensor, k: Tensor, v: Tensor, *, sinks: Tensor | None = None, **options: Any) -> Tensor:
    """The `out` of `tilua.attention`, with gradients for q, k, v and `sinks`. It takes all its options but `out`."""
    out: Tensor = _attention(q, k, v, sinks, *pack("attention", options))[0]
    return out
