"""tilua's GPU kernels, checker and timer, for any array that DLPack can share.

    y = tilua.gemm(x, w.T, epilogue=tilua.chain().bias(b).gelu_tanh())

Ops have their Lua names, rules and messages, with options as keywords. Arrays on the CPU run on the float64 reference.
`tilua.torch` has the ops with gradients.
"""

import importlib
from types import ModuleType

from tilua import _engine, layout
from tilua._bench import bench, record
from tilua._chain import Chain, Position, chain, position
from tilua._devices import synchronize
from tilua._engine import Tensor
from tilua._libraries import library_of as _library_of
from tilua._modes import assert_check, check, explain, tune
from tilua._ops import (
    apply,
    attention,
    attention_backward,
    copy,
    cross_entropy,
    cross_entropy_backward,
    dequantize,
    from_dlpack,
    gemm,
    gemm_backward,
    gemm_symmetric,
    index_add,
    index_copy,
    layernorm,
    layernorm_backward,
    quantize,
    rmsnorm,
    rmsnorm_backward,
    rope,
    route,
    softmax,
    softmax_backward,
    take,
    topk,
)
from tilua._sparse import Sparse, sparse, to_sparse
from tilua.layout import Layout

__all__ = [
    "Chain",
    "Layout",
    "Position",
    "Sparse",
    "Tensor",
    "apply",
    "assert_check",
    "attention",
    "attention_backward",
    "bench",
    "build",
    "chain",
    "check",
    "copy",
    "cross_entropy",
    "cross_entropy_backward",
    "dequantize",
    "explain",
    "from_dlpack",
    "gemm",
    "gemm_backward",
    "gemm_symmetric",
    "index_add",
    "index_copy",
    "layernorm",
    "layernorm_backward",
    "layout",
    "position",
    "quantize",
    "record",
    "rmsnorm",
    "rmsnorm_backward",
    "rope",
    "route",
    "softmax",
    "softmax_backward",
    "sparse",
    "synchronize",
    "take",
    "to_sparse",
    "topk",
    "tune",
]

_engine.introduce(Chain, Position, Layout, Sparse, _library_of)

build: str = _engine.lua["build"]
"""The version and a hash of the sources, as logs name it. It ends in ".cpu" if there are no kernels."""

__version__ = build.partition("+")[0]


def __getattr__(name: str) -> ModuleType:
    """`tilua.torch` imports PyTorch, so it waits until it is asked for."""
    if name == "torch":
        return importlib.import_module("tilua.torch")
    raise AttributeError(f"module 'tilua' has no attribute {name!r}")
