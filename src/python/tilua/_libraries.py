"""What DLPack does not say about an array library: how to make its arrays, and which stream it works on."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tilua import _engine
from tilua._dtypes import DTYPES

Shape = tuple[int, ...]


class Library:
    """Any library. Results are made in tilua's memory, on the legacy default stream, and the library imports them."""

    has_streams = False
    """Whether ops run on the library's own stream, so that its arrays need no waiting for."""

    def __init__(self, from_dlpack: Callable[[Any], Any] | None = None) -> None:
        self._from_dlpack = from_dlpack

    def stream(self, ordinal: int, /) -> int:
        """The address of the stream to work on."""
        return 0

    def exportable(self, x: Any) -> Any:
        """The same memory, in a form whose `__dlpack__` will serve."""
        return x

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        """An uninitialised row-major array, on the device of `like`."""
        return _engine.allocate(like, shape, dtype)

    def view(self, base: Any, shape: Shape, strides: Shape) -> Any:
        """Another geometry for what `empty` has made. Strides count elements."""
        return _engine.view(base, shape, strides)

    def adopt(self, result: _engine.Tensor) -> Any:
        """A result in tilua's memory, as the user gets it."""
        return self._from_dlpack(result) if self._from_dlpack else result

    def note_write(self, x: Any) -> None:
        """Told of each array that an op has written to."""


class NumPy(Library):
    """A result of a dtype that NumPy lacks stays a tilua.Tensor."""

    def __init__(self, numpy: ModuleType) -> None:
        super().__init__()
        self._numpy = numpy

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        element = getattr(self._numpy, DTYPES[dtype].common_name, None)
        return self._numpy.empty(shape, element) if element else super().empty(like, shape, dtype)

    def view(self, base: Any, shape: Shape, strides: Shape) -> Any:
        return self._numpy.ndarray(shape, base.dtype, base, strides=[base.itemsize * stride for stride in strides])


class PyTorch(Library):
    """Results come from PyTorch's allocator, which knows of its streams and graphs."""

    has_streams = True

    def __init__(self, torch: ModuleType) -> None:
        super().__init__()
        self._torch = torch
        self._dtypes = {name: getattr(torch, dtype.common_name) for name, dtype in DTYPES.items()}

    def stream(self, ordinal: int, /) -> int:
        # As Triton asks for it: torch.cuda.current_stream takes as long as a launch.
        address: int = self._torch._C._cuda_getCurrentRawStream(ordinal)
        return address

    def exportable(self, x: Any) -> Any:
        return x.detach()

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(*shape or [()], dtype=self._dtypes[dtype])  # it parses sizes faster than a tuple

    def view(self, base: Any, shape: Shape, strides: Shape) -> Any:
        return base.as_strided(shape, strides)

    def note_write(self, x: Any) -> None:
        self._torch.autograd.graph.increment_version(x)


_KNOWN: dict[str, tuple[str, Callable[[ModuleType], Library]]] = {
    "numpy": ("ndarray", functools.cache(NumPy)),
    "torch": ("Tensor", functools.cache(PyTorch)),
}


def library_of(x: Any) -> Library:
    """The library of an object with `__dlpack__`. None is imported for this: whoever made x has done that."""
    for name, (array_type, library) in _KNOWN.items():
        if name in sys.modules and isinstance(x, getattr(sys.modules[name], array_type, ())):
            return library(sys.modules[name])
    if isinstance(x, _engine.Tensor):
        return Library()
    package = sys.modules.get(type(x).__module__.partition(".")[0])
    namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else package
    return Library(getattr(namespace, "from_dlpack", None))
