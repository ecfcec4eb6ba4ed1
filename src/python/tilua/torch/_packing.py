"""Options, packed into what a custom op can take: a list of tensors, and JSON that names them by their places.

A layout is named by its key, which is a hash of its blocks, so PyTorch's caches of compiled graphs stay right.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tilua import Chain, Layout, Position

_compiled_layouts: set[Layout] = set()


def _flattened(value: Any, tensors: list[Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if isinstance(value, Layout):
        return {"layout": value.key}
    if isinstance(value, Position):
        return {"position": value.axis}
    if isinstance(value, Chain):
        return {"chain": _flattened(value.steps, tensors)}
    if isinstance(value, Mapping):
        return {"fields": [[name, _flattened(field, tensors)] for name, field in value.items()]}
    if isinstance(value, (list, tuple, range)):
        return [_flattened(entry, tensors) for entry in value]
    return guard_scalar(value) if type(value) in (int, float) else value  # a graph is compiled for each number


@torch.compiler.assume_constant_result
def _as_text(op: str, flattened: Any) -> str:
    def plain(value: Any) -> Any:
        if not hasattr(value, "tolist"):  # as NumPy's arrays and scalars have
            raise TypeError(f"{op}: in tilua.torch an option cannot be a {type(value).__name__}")
        return value.tolist()

    return json.dumps(flattened, default=plain)


def pack(op: str, options: Mapping[str, Any]) -> tuple[list[Tensor], str]:
    """Refuses `out`, and a tensor that wants a gradient, since none would reach it."""
    if "out" in options:
        raise TypeError(f"{op}: tilua.torch makes its results, so it takes no `out`")
    tensors: list[Tensor] = []
    text = _as_text(op, _flattened(options, tensors))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise ValueError(f"{op}: a tensor among the options requires a gradient, and would get none; detach it")
    return tensors, text


def unpack(tensors: Sequence[Tensor], text: str) -> dict[str, Any]:
    """The options that were packed."""

    def restore(tagged: dict[str, Any]) -> Any:
        ((tag, value),) = tagged.items()
        if tag == "tensor":
            return tensors[value]
        if tag == "layout":
            return Layout.with_key(value)
        if tag == "chain":
            return Chain(tuple((name, tuple(arguments)) for name, arguments in value))
        return Position(value) if tag == "position" else dict(value)

    options: dict[str, Any] = json.loads(text, object_hook=restore)
    return options


def layout_in(tensors: Sequence[Tensor], text: str) -> Any:
    """The option `layout`, or None. Whoever will run the backward pass must hold it."""
    return unpack(tensors, text).get("layout")


def traced_layout_in(tensors: Sequence[Tensor], text: str) -> Any:
    """The same, for an op's fake. A graph that is being traced may run at any later time, so its layouts are kept."""
    layout = layout_in(tensors, text)
    _compiled_layouts.add(layout)
    return layout
