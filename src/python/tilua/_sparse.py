"""Sparse tensors: a layout, and the values of its blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilua import _engine
from tilua.layout import Layout

if TYPE_CHECKING:
    from tilua._options import Array


@dataclass(frozen=True, eq=False)
class Sparse:
    """`values` is (batch, nnz, block, block). A transposed one is a view: its values are those of its transpose."""

    values: Any
    stored_layout: Layout
    transposed: bool = False

    @property
    def layout(self) -> Layout:
        """The layout as it is seen."""
        return self.stored_layout.t() if self.transposed else self.stored_layout

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """That of the dense tensor it stands for: (batch, heads, rows, columns)."""
        seen = self.layout
        return self.values.shape[0], seen.heads, seen.block_rows * seen.block, seen.block_cols * seen.block

    @property
    def dtype(self) -> Any:
        """That of the values."""
        return self.values.dtype

    @property
    def device(self) -> Any:
        """That of the values."""
        return self.values.device

    def t(self) -> Sparse:
        """The transpose of every head, as a view."""
        return Sparse(self.values, self.stored_layout, not self.transposed)

    T = property(t)

    def to_dense(self) -> Any:
        """An array with zeros where there is no block."""
        return _engine.to_dense(self)


def sparse(values: Array, layout: Layout) -> Sparse:
    """A sparse tensor over `values`, which is (batch, nnz, block, block) or lacks the batch. Nothing is copied."""
    batched: Any = values
    if len(getattr(batched, "shape", ())) == 3 and isinstance(batched, _engine.Tensor):
        batched = _engine.view(batched, (1, *batched.shape), (0, *batched.strides))
    elif len(getattr(batched, "shape", ())) == 3:
        batched = batched[None]
    made = Sparse(batched, layout)
    _engine.vet("sparse", "values", made)
    return made


def to_sparse(dense: Array, layout: Layout) -> Sparse:
    """A copy of the blocks of `dense` that the layout keeps."""
    made: Sparse = _engine.to_sparse(dense, layout)
    return made
