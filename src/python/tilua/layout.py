"""Layouts: which blocks of a block-sparse matrix exist, for each attention head.

Sizes count elements, and are multiples of `block`, which is 16 by default. Every attention pattern takes `seq`,
`block`, `heads`, `per_head`, `causal` and `seed`.
"""

from __future__ import annotations

import hashlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tilua import _engine

if TYPE_CHECKING:
    from tilua._options import Array

_by_key: weakref.WeakValueDictionary[str, Layout] = weakref.WeakValueDictionary()
_by_address: weakref.WeakValueDictionary[int, Layout] = weakref.WeakValueDictionary()


class Layout:
    """It never changes, and equal layouts are one object. `+`, `*` and `-` give union, intersection and difference."""

    block: int
    """The side of a block, in elements."""
    heads: int
    block_rows: int
    block_cols: int
    nnz: int
    """The blocks that it keeps, over all heads."""
    density: float
    key: str
    """A hash of all that, and of the blocks. It is the same in every process."""

    address: int
    handle: _engine.Handle

    def __init__(self) -> None:
        raise TypeError("the functions of tilua.layout make layouts")

    @staticmethod
    def wrap(handle: _engine.Handle) -> Layout:
        """The layout that one of Lua's stands for."""
        facts = _engine.lua["layout_facts"](handle)
        size = repr([facts[name] for name in ("block", "heads", "block_rows", "block_cols")]).encode()
        digest = hashlib.blake2b(size + _engine.layout_bytes(facts["address"]), digest_size=16)
        made = object.__new__(Layout)
        vars(made).update(facts, key=digest.hexdigest(), handle=handle)
        known = _by_key.setdefault(made.key, made)
        return _by_address.setdefault(known.address, known)

    @staticmethod
    def at(address: int) -> Layout:
        """The layout that one of the engine's stands for."""
        return _by_address.get(address) or Layout.wrap(_engine.lua["layout_at"](address))

    @staticmethod
    def with_key(key: str) -> Layout:
        """The layout with this key, which someone must still hold."""
        return _by_key[key]

    def _invoke(self, method: str, *arguments: Any) -> Any:
        return _engine.lua["invoke"](self, method, *arguments)

    def t(self) -> Layout:
        """Every head transposed."""
        return Layout.wrap(self._invoke("t"))

    def causal(self) -> Layout:
        """The blocks on and below the diagonal."""
        return Layout.wrap(self._invoke("causal"))

    def strings(self, head: int = 0) -> list[str]:
        """One head, as a string of 0 and 1 for each block row."""
        return list(self._invoke("strings", head))

    def __add__(self, other: Layout) -> Layout:
        return Layout.wrap(self._invoke("__add", other))

    def __mul__(self, other: Layout) -> Layout:
        return Layout.wrap(self._invoke("__mul", other))

    def __sub__(self, other: Layout) -> Layout:
        return Layout.wrap(self._invoke("__sub", other))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"layout: cannot set {name!r}: a layout never changes, so make a new one")

    def __str__(self) -> str:
        return str(self._invoke("__tostring"))

    def __repr__(self) -> str:
        return f"<layout: {self._invoke('size_text')}, {self.nnz} kept>"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_strings, ([self.strings(head) for head in range(self.heads)], self.block)


def _make(constructor: str, *arguments: Any) -> Layout:
    return Layout.wrap(_engine.lua["find"]("layout", constructor)(*arguments))


def dense(**options: Any) -> Layout:
    """Every block."""
    return _make("dense", options)


def sliding_window(**options: Any) -> Layout:
    """A band of `window_blocks`. It is causal unless told otherwise."""
    return _make("sliding_window", options)


def longformer(**options: Any) -> Layout:
    """A band of `window_blocks`, and the rows and columns of `global_indices`, or up to `global_end_indices`."""
    return _make("longformer", options)


def bigbird(**options: Any) -> Layout:
    """A band of `window_blocks`, the first `global_blocks` rows and columns, and `random_blocks` in each row."""
    return _make("bigbird", options)


def fixed(**options: Any) -> Layout:
    """Windows of `local_blocks`, each with `global_blocks` that all see. Also `global_patterns` and `global_rows`."""
    return _make("fixed", options)


def variable(**options: Any) -> Layout:
    """Windows of the sizes in `local_blocks`, with global blocks as in `longformer`, and `random_blocks`."""
    return _make("variable", options)


def random(**options: Any) -> Layout:
    """A uniform choice for each head. It takes `rows`, `cols`, `density`, `block`, `heads` and `seed`."""
    return _make("random", options)


def from_function(*, keep: Callable[[int, int, int], object], **options: Any) -> Layout:
    """The blocks for which `keep(head, row, column)` is true. It takes `rows`, `cols`, `block` and `heads`."""
    return _make("from_function", {**options, "keep": (lambda *block: bool(keep(*block))) if callable(keep) else keep})


def from_strings(rows: Sequence[str] | Sequence[Sequence[str]], block: int | None = None) -> Layout:
    """From a string of 0 and 1 for each block row, or from such a list for each head."""
    return _make("from_strings", rows, {"block": block})


def from_tensor(x: Array, block: int | None = None) -> Layout:
    """The blocks in which x, which is (batch, heads, rows, columns) or lacks leading axes, is not all zero."""
    constructor = _engine.lua["find"]("layout", "from_tensor")
    return Layout.wrap(_engine.with_tensor("layout.from_tensor", x, constructor, {"block": block}))


def from_mtx(path: str | os.PathLike[str], block: int | None = None) -> Layout:
    """The blocks in which a Matrix Market file has an entry that is not zero."""
    return _make("from_mtx", os.fspath(path), {"block": block})
