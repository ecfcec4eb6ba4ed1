"""Linear layers, with their bias, activation and residual inside the product.

The ops take matrices. Beside its result each returns what went into the activation, or nothing if that is not needed.
"""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua import _engine


def _as_rows(x: Tensor) -> Tensor:
    return x.unsqueeze(0).flatten(0, -2)


def _needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def _width(columns: int, activation: str) -> int:
    return columns // 2 if activation in _engine.GATES else columns


def _vet_weight(op: str, name: str, weight: Tensor) -> None:
    if weight.dim() != 2:
        raise ValueError(f"{op}: {name} has the shape {tuple(weight.shape)}; it must be (out_features, in_features)")


@torch.library.custom_op("tilua::linear", mutates_args=())
def _linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, activation: str, keep: bool
) -> tuple[Tensor, Tensor]:
    chain = tilua.chain() if bias is None else tilua.chain().bias(bias)
    chain = (chain.keep() if keep else chain).act(activation)
    results = tilua.gemm(x, weight.T, epilogue=chain if residual is None else chain.add(residual))
    return (results[0], results[1]) if keep else (results, x.new_empty(0))


@_linear.register_fake
def _(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, activation: str, keep: bool
) -> tuple[Tensor, Tensor]:
    rows, columns = x.shape[0], weight.shape[0]
    return x.new_empty(rows, _width(columns, activation)), x.new_empty((rows, columns) if keep else (0,))


def _product(a: Tensor, b: Tensor) -> Tensor:
    result: Tensor = _linear(a, b.T, None, None, "none", False)[0]
    return result


@torch.library.custom_op("tilua::activation_backward", mutates_args=())
def _activation_backward(dy: Tensor, pre: Tensor, activation: str) -> Tensor:
    dpre: Tensor = tilua.apply(dy, tilua.chain().dact(activation, pre))[0]
    return dpre


@_activation_backward.register_fake
def _(dy: Tensor, pre: Tensor, activation: str) -> Tensor:
    return dy.new_empty(pre.shape)


def _save_linear(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, weight, bias, _, ctx.activation, _ = inputs
    ctx.bias_dtype = None if bias is None else bias.dtype
    ctx.save_for_backward(x, weight, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _linear_backward(ctx: Any, dy: Tensor, _: None) -> tuple[Tensor | None, ...]:
    x, weight, pre = ctx.saved_tensors
    wanted = ctx.needs_input_grad
    dpre = dy if ctx.activation == "none" else _activation_backward(dy, pre, ctx.activation)
    dx = _product(dpre, weight) if wanted[0] else None
    dweight = _product(dpre.T, x) if wanted[1] else None
    dbias = None
    if ctx.bias_dtype is not None and wanted[2]:
        dbias = dpre.sum(0, dtype=torch.promote_types(dpre.dtype, ctx.bias_dtype))
    return dx, dweight, dbias, dy if len(wanted) > 3 and wanted[3] else None, None, None


_linear.register_autograd(_linear_backward, setup_context=_save_linear)


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none", *, residual: Tensor | None = None
) -> Tensor:
    """activation(x·weightᵀ + bias) + residual, in one kernel. x is (…, K), and weight is (N, K).

    `activation` is any of a chain's. A gate, such as "swiglu", pairs weight's rows 2j and 2j + 1, and gives N / 2.
    """
    _vet_weight("linear", "weight", weight)
    if bias is not None and bias.dim() > 1 and bias.numel() == bias.shape[-1]:
        bias = bias.flatten()
    keep = activation != "none" and _needs_gradient(x, weight, bias, residual)
    shape = (*x.shape[:-1], _width(weight.shape[0], activation))
    added = None if residual is None else _as_rows(residual.expand(shape))
    y: Tensor = _linear(_as_rows(x), weight, bias, added, activation, keep)[0]
    return y.view(shape)


@torch.library.custom_op("tilua::mlp", mutates_args=())
def _mlp(x: Tensor, up: Tensor, down: Tensor, residual: Tensor | None, activation: str) -> tuple[Tensor, Tensor]:
    hidden, pre = tilua.gemm(x, up.T, epilogue=tilua.chain().keep().act(activation))
    return tilua.gemm(hidden, down.T, epilogue=None if residual is None else tilua.chain().add(residual)), pre


@_mlp.register_fake
def _(x: Tensor, up: Tensor, down: Tensor, residual: Tensor | None, activation: str) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0], down.shape[0]), x.new_empty(x.shape[0], up.shape[0])


@torch.library.custom_op("tilua::hidden_backward", mutates_args=())
def _hidden_backward(dy: Tensor, down: Tensor, pre: Tensor, activation: str) -> tuple[Tensor, Tensor]:
    dpre, hidden = tilua.gemm(dy, down, epilogue=tilua.chain().dact(activation, pre))
    return dpre, hidden


@_hidden_backward.register_fake
def _(dy: Tensor, down: Tensor, pre: Tensor, activation: str) -> tuple[Tensor, Tensor]:
    return pre.new_empty(pre.shape), pre.new_empty(pre.shape[0], down.shape[1])


def _save_mlp(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, up, down, residual, ctx.activation = inputs
    ctx.has_residual = residual is not None
    ctx.save_for_backward(x, up, down, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _mlp_backward(ctx: Any, dy: Tensor, _: None) -> tuple[Tensor | None, ...]:
    x, up, down, pre = ctx.saved_tensors
    dpre, hidden = _hidden_backward(dy, down, pre, ctx.activation)
    factors = (dpre, up), (dpre.T, x), (dy.T, hidden)
    gradients = [_product(*factors[i]) if ctx.needs_input_grad[i] else None for i in range(3)]
    return *gradients, dy if ctx.has_residual else None, None


_mlp.register_autograd(_mlp_backward, setup_context=_save_mlp)


def mlp(x: Tensor, up: Tensor, down: Tensor, activation: str = "swiglu", *, residual: Tensor | None = None) -> Tensor:
    """linear(linear(x, up, activation=activation), down, residual=residual), with a faster backward pass.

    The activation's gradient is part of a product, which also computes the hidden layer again, so that is not saved.
    """
    if not _needs_gradient(x, up, down, residual):
        return linear(linear(x, up, activation=activation), down, residual=residual)
    _vet_weight("mlp", "up", up)
    _vet_weight("mlp", "down", down)
    shape = (*x.shape[:-1], down.shape[0])
    added = None if residual is None else _as_rows(residual.expand(shape))
    y: Tensor = _mlp(_as_rows(x), up, down, added, activation)[0]
    return y.view(shape)
