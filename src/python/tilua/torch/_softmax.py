"""Softmax, of a dense tensor or of the values of a sparse one."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua import Layout
from tilua.torch._packing import pack, traced_layout_in, unpack
from tilua.torch._sparse import as_sparse


def _operand(x: Tensor, layout: Layout | None) -> Any:
    return x if layout is None else as_sparse(x, layout)


@torch.library.custom_op("tilua::softmax", mutates_args=())
def _softmax(x: Tensor, tensors: list[Tensor], options: str) -> Tensor:
    given, y = unpack(tensors, options), x.new_empty(x.shape)
    layout = given.pop("layout", None)
    tilua.softmax(_operand(x, layout), out=_operand(y, layout), **given)
    return y


@_softmax.register_fake
def _(x: Tensor, tensors: list[Tensor], options: str) -> Tensor:
    traced_layout_in(tensors, options)
    return x.new_empty(x.shape)


@torch.library.custom_op("tilua::softmax_backward", mutates_args=())
def _softmax_backward(dy: Tensor, y: Tensor, options: str) -> Tensor:
    given, dx = unpack([], options), y.new_empty(y.shape)
    layout, scale = given["layout"], given["scale"]
    tilua.softmax_backward(_operand(dy, layout), _operand(y, layout), out=_operand(dx, layout), scale=scale)
    return dx


@_softmax_backward.register_fake
def _(dy: Tensor, y: Tensor, options: str) -> Tensor:
    return y.new_empty(y.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, tensors, options = inputs
    given = unpack(tensors, options)
    ctx.options, ctx.tensor_count = {name: given.get(name) for name in ("layout", "scale")}, len(tensors)
    ctx.save_for_backward(output)


def _backward(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    _, options = pack("softmax", ctx.options)
    return _softmax_backward(dy, *ctx.saved_tensors, options), [None] * ctx.tensor_count, None


_softmax.register_autograd(_backward, setup_context=_save)


def softmax(x: Tensor, **options: Any) -> Tensor:
    """`tilua.softmax` along the last axis, in x's dtype. With `layout`, x is the values of a sparse tensor."""
    y: Tensor = _softmax(x, *pack("softmax", options))
    return y
