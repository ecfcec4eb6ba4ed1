"""Block-sparse products. The sparse side is given as its values, and the ops' dense operands have four axes."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua import Layout, _engine
from tilua.torch._packing import layout_in, pack, traced_layout_in


def as_sparse(values: Tensor, layout: Layout) -> tilua.Sparse:
    """Values may hold a layout of one head once for each of several heads, as a product of such heads gives them."""
    copies = values.shape[-3] // layout.nnz if values.dim() >= 3 and layout.nnz else 1
    return tilua.sparse(values, _engine.layout_for_heads(layout.address, max(copies, 1)))


def _values_of(x: Any) -> Any:
    return x.values if isinstance(x, tilua.Sparse) else x


def _operands(tensors: tuple[Tensor, ...], kinds: str, layout: Layout) -> list[Any]:
    return [as_sparse(t, layout) if kind == "s" else t for t, kind in zip(tensors, kinds, strict=True)]


@torch.library.custom_op("tilua::sparse_matmul", mutates_args=())
def _sparse_matmul(a: Tensor, b: Tensor, mode: str, options: str) -> Tensor:
    layout = layout_in([], options)
    left, right = _operands((a, b), mode[1:], layout)
    result: Tensor = _values_of(tilua.gemm(left, right, layout=layout if mode == "sdd" else None))
    return result


@_sparse_matmul.register_fake
def _(a: Tensor, b: Tensor, mode: str, options: str) -> Tensor:
    layout = traced_layout_in([], options)
    own = [max(layout.heads, t.shape[1] // max(layout.nnz, 1)) for t in (a, b)]
    sizes = [(t.shape[0], own[i] if mode[i + 1] == "s" else t.shape[1]) for i, t in enumerate((a, b))]
    batch, heads = torch.broadcast_shapes(*sizes)
    if mode == "sdd":
        return a.new_empty(batch, layout.nnz * (heads if layout.heads == 1 else 1), layout.block, layout.block)
    rows = layout.block_rows * layout.block if mode == "dsd" else a.shape[2]
    return a.new_empty(batch, heads, rows, layout.block_cols * layout.block if mode == "dds" else b.shape[3])


@torch.library.custom_op("tilua::sparse_matmul_backward", mutates_args=())
def _sparse_matmul_backward(grad: Tensor, a: Tensor, b: Tensor, mode: str, options: str) -> tuple[Tensor, Tensor]:
    da, db = tilua.gemm_backward(*_operands((grad, a, b), mode, layout_in([], options)))
    return _values_of(da), _values_of(db)


@_sparse_matmul_backward.register_fake
def _(grad: Tensor, a: Tensor, b: Tensor, mode: str, options: str) -> tuple[Tensor, Tensor]:
    return a.new_empty(a.shape), b.new_empty(b.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, ctx.mode, ctx.options = inputs
    ctx.layout = layout_in([], ctx.options)
    ctx.save_for_backward(a, b)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_sparse_matmul_backward(grad, *ctx.saved_tensors, ctx.mode, ctx.options), None, None


_sparse_matmul.register_autograd(_backward, setup_context=_save)


def _with_four_axes(t: Tensor) -> Tensor:
    return t[(None,) * (4 - t.dim())] if t.dim() >= 2 else t


def sparse_matmul(a: Tensor, b: Tensor, layout: Layout, mode: str) -> Tensor:
    """A block-sparse product. `mode` is "sdd", "dsd" or "dds": the result, a and b, each sparse or dense.

    The sparse one is its values, (batch, nnz, block, block). A dense one is (batch, heads, rows, columns), or lacks
    leading axes. A layout of one head stands for each head.
    """
    if mode not in ("sdd", "dsd", "dds"):
        raise ValueError(f'sparse_matmul: mode is {mode!r}; it can be "sdd", "dsd" or "dds"')
    if not isinstance(layout, Layout):
        raise TypeError(f"sparse_matmul: layout must be a layout, got a {type(layout).__name__}")
    _, options = pack("sparse_matmul", {"layout": layout})
    result: Tensor = _sparse_matmul(_with_four_axes(a), _with_four_axes(b), mode, options)
    while mode != "sdd" and result.dim() > (b if mode == "dsd" else a).dim() and result.shape[0] == 1:
        result = result.squeeze(0)
    return result
