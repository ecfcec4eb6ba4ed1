"""The types of operands and options, for type checkers and editors. The manual's reference says what each means."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from tilua._chain import Chain
from tilua._sparse import Sparse
from tilua.layout import Layout


class Array(Protocol):
    """Anything that DLPack can share."""

    @property
    def __dlpack__(self) -> Any: ...


Operand: TypeAlias = Array | Sparse
Positions: TypeAlias = Sequence[int] | Array
Dtype: TypeAlias = Any  # a name such as "bf16", or a dtype of NumPy's or PyTorch's
Causal: TypeAlias = bool | Literal["top_left", "bottom_right"]
Per: TypeAlias = Literal["tensor", "row"] | tuple[int, int]
MaskMode: TypeAlias = Literal["add", "keep"]


class _Backend(TypedDict, total=False):
    backend: Literal["hopper", "portable", "cublas", "reference"] | None


class _Config(_Backend, total=False):
    config: Mapping[str, int | bool | str] | Literal["heuristic"] | None


class _Result(TypedDict, total=False):
    dtype: Dtype
    out: Operand | None


class ApplyOptions(_Backend, _Result, total=False):
    """Of `apply`."""


class GemmSymmetricOptions(_Config, _Result, total=False):
    """Of `gemm_symmetric`."""

    epilogue: Chain | None
    precision: str | None


class GemmOptions(GemmSymmetricOptions, total=False):
    """Of `gemm`."""

    accumulate: bool
    batch_invariant: bool
    layout: Layout | None
    m_offsets: Positions | None
    k_offsets: Positions | None
    gather: Positions | None
    batch_order: Positions | None
    a_scale: Array | None
    b_scale: Array | None


class GemmBackwardOptions(_Backend, total=False):
    """Of `gemm_backward`."""

    dtype: Dtype
    precision: str | None
    m_offsets: Positions | None
    k_offsets: Positions | None
    gather: Positions | None


class SoftmaxBackwardOptions(_Config, _Result, total=False):
    """Of `softmax_backward`."""

    scale: float | None


class SoftmaxOptions(SoftmaxBackwardOptions, total=False):
    """Of `softmax`."""

    bias: Array | None
    key_mask: Array | None
    key_mask_mode: MaskMode | None
    mask: Array | None
    mask_mode: MaskMode | None
    causal: Causal
    batch_invariant: bool


class AttentionBackwardOptions(_Config, total=False):
    """Of `attention_backward`."""

    scale: float | None
    causal: Causal
    window: Sequence[float] | None
    layout: Layout | None
    block_indices: Array | None
    block: int | None
    score: Chain | None
    sinks: Array | None
    q_offsets: Positions | None
    kv_offsets: Positions | None
    kv_lengths: Positions | None
    pages: Array | None
    deterministic: bool
    batch_invariant: bool


class AttentionOptions(AttentionBackwardOptions, total=False):
    """Of `attention`."""

    out: Array | None


class RmsnormOptions(_Config, _Result, total=False):
    """Of `rmsnorm` and its gradient."""

    weight: Array | None
    eps: float | None
    residual: Array | None
    batch_invariant: bool


class LayernormOptions(RmsnormOptions, total=False):
    """Of `layernorm` and its gradient."""

    bias: Array | None


class CrossEntropyOptions(_Config, total=False):
    """Of `cross_entropy`."""

    ignore: int | None
    batch_invariant: bool


class CrossEntropyBackwardOptions(CrossEntropyOptions, _Result, total=False):
    """Of `cross_entropy_backward`."""


class TopkOptions(_Backend, total=False):
    """Of `topk`."""


class RouteOptions(_Backend, total=False):
    """Of `route`."""


class TakeOptions(_Backend, _Result, total=False):
    """Of `take`."""

    weights: Array | None


class RopeOptions(_Backend, _Result, total=False):
    """Of `rope`."""

    positions: Positions | None
    interleaved: bool
    inverse: bool


class QuantizeOptions(_Backend, total=False):
    """Of `quantize`."""

    dtype: Dtype
    per: Per | None
    power_of_two: bool


class DequantizeOptions(_Backend, _Result, total=False):
    """Of `dequantize`."""
