"""Checking, explaining and tuning. Each is Lua's own, and is handed the ops that a function calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilua import _engine
from tilua.layout import Layout


class Fields(dict[str, Any]):
    """The fields that Lua gives, less those that are nil. It prints as in Lua."""

    text = ""

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        """A verdict is true if it is ok."""
        return bool(self.get("ok", len(self)))


class Entries(list[Any]):
    """A list that prints as in Lua."""

    text = ""

    def __str__(self) -> str:
        return self.text


def unwrap(value: Any) -> Any:
    """What Lua has returned, as Python's own data."""
    if isinstance(value, dict):
        return {name: unwrap(field) for name, field in value.items()}
    if isinstance(value, list):
        return [unwrap(entry) for entry in value]
    if not isinstance(value, _engine.Handle):
        return value
    if _engine.lua["is_layout"](value):
        return Layout.wrap(value)
    contents, text = _engine.lua["open"](value)
    opened = Entries(unwrap(contents)) if isinstance(contents, list) else Fields(unwrap(contents))
    opened.text = text
    return opened


def _run_under(mode: str, fn: Callable[[], object], *arguments: Any) -> Any:
    return unwrap(_engine.lua["find"](mode)(partial(_engine.watch, fn) if callable(fn) else fn, *arguments))


def check(fn: Callable[[], object]) -> Fields:
    """Calls fn once, holding each of tilua's ops in it to the float64 reference, on that op's own inputs.

    The verdict has `ok`; `reason` if it is not; and `op`, `position`, `got`, `want`, `bound` and `ratio` for the worst
    element. A function that runs no op is not ok.
    """
    verdict: Fields = _run_under("check", fn)
    return verdict


def assert_check(fn: Callable[[], object]) -> Fields:
    """As `check`, but raises AssertionError unless the verdict is ok."""
    verdict = check(fn)
    if not verdict["ok"]:
        raise AssertionError(verdict["reason"])
    return verdict


def explain(fn: Callable[[], object], *, card: str | None = None) -> Entries:
    """Calls fn once, and gives each op's backend, config and launches: here, or on a `card` such as "H100"."""
    ops: Entries = _run_under("explain", fn, {"card": card})
    return ops


def tune(fn: Callable[[], object], *, force: bool = False, seconds: float | None = None) -> Entries:
    """Calls fn once, and races the configs of each op. The winners serve later calls, from Python and from Lua."""
    tunings: Entries = _run_under("tune", fn, {"force": force, "seconds": seconds})
    return tunings
