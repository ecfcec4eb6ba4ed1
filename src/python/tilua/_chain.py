"""Chains: the steps that a product runs on its result, or attention on its scores."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilua import _engine

if TYPE_CHECKING:
    from tilua._options import Array, Dtype, Operand, Per

Step = tuple[str, tuple[Any, ...]]


def _is_traced() -> bool:
    """torch.compile cannot follow a call of the engine, so there a chain is vetted only by the op that runs it."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling()


@dataclass(frozen=True)
class Position:
    """An operand of `mul` or `add`: each element's position along an axis."""

    axis: int


def position(axis: int) -> Position:
    """Each element's position along `axis` of the running value, as an operand of a chain's step."""
    if not _is_traced():
        _engine.lua["find"]("position")(axis)
    return Position(axis)


class Chain:
    """A list of steps, each a name and its arguments. It never changes: a method returns a longer chain.

    Below, x is the running value. Arrays are read on the device when an op runs the chain.
    """

    def __init__(self, steps: tuple[Step, ...] = ()) -> None:
        self.steps = steps

    def _then(self, name: str, *arguments: Any) -> Chain:
        steps = (*self.steps, (name, arguments))
        if not _is_traced():
            _engine.vet_steps(steps)
        return Chain(steps)

    def mul(self, v: float | Operand | Position) -> Chain:
        """x·v, where v broadcasts to x."""
        return self._then("mul", v)

    def add(self, v: float | Operand | Position, w: float | Array = 1) -> Chain:
        """x + w·v, where w is a number or has one element."""
        return self._then("add", v, w)

    def bias(self, v: Array) -> Chain:
        """x + v, where v is (N), or (L, N) for a row a batch or group."""
        return self._then("bias", v)

    def clamp(self, lo: float, hi: float) -> Chain:
        """x, held between two numbers."""
        return self._then("clamp", lo, hi)

    def act(self, name: str) -> Chain:
        """An activation or a gate, by the name of its method. "none" changes nothing."""
        return self._then("act", name)

    def relu(self) -> Chain:
        """max(x, 0)."""
        return self.act("relu")

    def relu_sq(self) -> Chain:
        """max(x, 0)²."""
        return self.act("relu_sq")

    def gelu_tanh(self) -> Chain:
        """GELU, in its approximation by tanh."""
        return self.act("gelu_tanh")

    gelu_tanh_approx = gelu_tanh

    def gelu_erf(self) -> Chain:
        """GELU, exactly."""
        return self.act("gelu_erf")

    def silu(self) -> Chain:
        """x·sigmoid(x)."""
        return self.act("silu")

    def sigmoid(self) -> Chain:
        """1 / (1 + exp(-x))."""
        return self.act("sigmoid")

    def tanh(self) -> Chain:
        """tanh(x)."""
        return self.act("tanh")

    def exp(self) -> Chain:
        """exp(x)."""
        return self.act("exp")

    def glu(self) -> Chain:
        """sigmoid(g)·u. A gate halves the width: g is column 2j, and u is column 2j + 1."""
        return self.act("glu")

    def swiglu(self) -> Chain:
        """The gate silu(g)·u."""
        return self.act("swiglu")

    def swiglu_oai(self, limit: float = math.inf) -> Chain:
        """The gate g·sigmoid(1.702g)·(u + 1), after holding g below the limit, and u within it."""
        return self._then("swiglu_oai", limit)

    def reglu(self) -> Chain:
        """The gate max(g, 0)·u."""
        return self.act("reglu")

    def geglu(self) -> Chain:
        """The gate gelu_tanh(g)·u."""
        return self.act("geglu")

    def keep(self, where: Dtype | Operand | None = None) -> Chain:
        """x, which is also stored, in an array or in a new one of a dtype, and returned after the op's result."""
        return self._then("keep", where)

    def dact(self, name: str, pre: Operand, where: Dtype | Operand | None = None) -> Chain:
        """The last step: x is the gradient of act(pre). The op returns that of pre first, and act(pre) last."""
        return self._then("dact", name, pre, where)

    def sum(self, axis: int) -> Chain:
        """x. Its sum along axis -1 or -2 is returned after the op's result, in f32."""
        return self._then("sum", axis)

    def sum_squares(self, axis: int) -> Chain:
        """Like `sum`, of x²."""
        return self._then("sum_squares", axis)

    def max(self, axis: int) -> Chain:
        """Like `sum`, for the greatest value."""
        return self._then("max", axis)

    def logsumexp(self, axis: int) -> Chain:
        """Like `sum`, for log Σ exp(x)."""
        return self._then("logsumexp", axis)

    def drop(self) -> Chain:
        """The last step: x is not stored, and the op returns only what the chain kept."""
        return self._then("drop")

    def quantize(self, per: Per = (1, 128), dtype: Dtype = None, power_of_two: bool = False) -> Chain:
        """The last step: the op returns x in FP8 first, and its scales last."""
        return self._then("quantize", ("per", per), ("dtype", dtype), ("power_of_two", power_of_two))

    def __repr__(self) -> str:
        return "chain: " + (" -> ".join(_engine.step_texts(self.steps)) or "no steps")


def chain() -> Chain:
    """The empty chain, as in `chain().bias(b).gelu_tanh()`."""
    return Chain()
