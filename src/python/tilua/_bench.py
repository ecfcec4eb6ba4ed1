"""Timing any callable, and logging the result. Lua runs the race and writes the line; the samples are taken here."""

import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any, Literal

from tilua import _engine
from tilua._devices import torch_ordinal
from tilua._dtypes import dtype_name
from tilua._modes import Fields, unwrap

Subject = Callable[[], object]
Sampler = Callable[[], float]


def _wall_clock(fn: Subject, replays: int) -> float:
    start = time.perf_counter()
    for _ in range(replays):
        fn()
    return 1e6 * (time.perf_counter() - start) / replays


class _Racer:
    """What lua/tilua/python/bench.lua asks of Python."""

    def __init__(self, subject: Subject | Mapping[str, Subject], wanted: str | None) -> None:
        self._subject, self._wanted = subject, wanted
        self._graphs: Any = None

    def device(self, of_ops: str | None = None) -> str:
        device = self._wanted or of_ops or ("cpu" if torch_ordinal() is None else "gpu")
        if of_ops not in (None, device):
            raise ValueError(f"bench: device is {device!r}, but the ops run on the {of_ops}")
        if device == "gpu":
            from tilua._graphs import Graphs  # it imports PyTorch

            self._graphs = Graphs()
        return device

    def sampler(self, name: Any, device: str, cache: str, replays: int) -> Sampler:
        fn = self._subject if callable(self._subject) else self._subject[name]
        if device == "cpu":
            return partial(_wall_clock, fn, replays)
        sampler: Sampler = self._graphs.sampler(fn, f"the variant {name!r}" if name else "the function", cache, replays)
        return sampler


def bench(
    subject: Subject | Mapping[str, Subject],
    *,
    flops: float | None = None,
    bytes: float | None = None,
    device: Literal["cpu", "gpu"] | None = None,
    **options: Any,
) -> Fields:
    """Times a function, or races a dict of them and gives their timings by name. They may launch anything.

    On the GPU each is captured in a CUDA graph, and L2 is flushed before every replay. A timing has `us`, `samples`,
    `noise`, `tflops`, `gbps` and the rest of T.bench's fields. The rates go by `flops` and `bytes`, or else by what
    tilua's ops count. `device` is that of those ops by default, or else the GPU if PyTorch has used one. The other
    options are `cache`, `samples`, `seconds` and `rest_ms`.
    """
    _engine.lua["choice"]("bench", "device", device, ["cpu", "gpu"])
    subject = {str(name): fn for name, fn in subject.items()} if isinstance(subject, Mapping) else subject
    racer = _Racer(subject, device)
    asked = {"watch": _engine.watch, "device": racer.device, "sampler": racer.sampler}
    timing: Fields = unwrap(_engine.lua["bench"](subject, options, {"flops": flops, "bytes": bytes}, asked))
    return timing


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(field) for name, field in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(entry) for entry in value]
    if hasattr(value, "item") and not hasattr(value, "__dlpack__"):  # one of NumPy's scalars
        return _plain(value.item())
    if hasattr(value, "__dlpack__") and hasattr(value, "shape"):
        return f"tensor {'x'.join(map(str, value.shape))} {dtype_name(value.dtype)}"
    return value if value is None or isinstance(value, (str, Real)) else str(value).partition("\n")[0]


def record(
    *,
    experiment: str,
    ok: bool,
    params: Mapping[str, Any] | None = None,
    variant: str | None = None,
    timing: Mapping[str, Any] | None = None,
    log: str | os.PathLike[str] | None = None,
    **fields: Any,
) -> str:
    """Appends a line that `tilua report` reads, to `log` or else to results/EXPERIMENT.jsonl, and returns the path.

    `timing` is what `bench` gives for one function. The other fields are `baseline`, `error` and `metrics`.
    """
    ordinal = torch_ordinal()
    if ordinal is not None and _engine.gpu_count() > 0:
        _engine.gpu(ordinal)  # so that a line with no timing names the card too
    result = {"experiment": experiment, "ok": ok, "params": _plain(params), "variant": variant, "timing": timing}
    return str(_engine.lua["record"](result | fields, log and os.fspath(log)))
