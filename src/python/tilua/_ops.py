"""The ops. Each returns an array of its first operand's kind, or a tuple of them, and records no gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from tilua import _engine

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tilua import _options as o
    from tilua._chain import Chain
    from tilua._options import Array, Operand, Positions

Out = TypeVar("Out", bound="Array")


def gemm(a: Operand, b: Operand, **options: Unpack[o.GemmOptions]) -> Any:
    """The product of a (…, M, K) and b (…, K, N), then the chain `epilogue`; and after it whatever the chain kept.

    Either operand may be sparse, or with `layout` the result. `m_offsets` and `k_offsets` make groups, and `gather`
    picks rows of a. The other options are `dtype`, `out`, `accumulate`, `batch_order`, `precision`, `batch_invariant`,
    `backend` and `config`.
    """
    return _engine.gemm(a, b, options)


def gemm_symmetric(a: Array, b: Array | None = None, **options: Unpack[o.GemmSymmetricOptions]) -> Any:
    """A product that is known to be symmetric, for half the work. b is the transpose of a by default."""
    return _engine.gemm_symmetric(a, b, options)


def gemm_backward(grad: Operand, a: Operand, b: Operand, **options: Unpack[o.GemmBackwardOptions]) -> Any:
    """The gradients of a and b, given that of their product."""
    return _engine.gemm_backward(grad, a, b, options)


def apply(x: Array, chain: Chain, **options: Unpack[o.ApplyOptions]) -> Any:
    """Runs a chain over x, as a pass of its own."""
    return _engine.apply(x, chain, options)


def softmax(x: Operand, **options: Unpack[o.SoftmaxOptions]) -> Any:
    """The softmax along the last axis of `scale`·x + `bias`, under `mask`, `key_mask` and `causal`."""
    given: Any = options  # which is this call's own
    for name in ("mask", "key_mask"):
        if name in given and str(getattr(given[name], "dtype", "")).endswith("bool"):
            given[name] = given[name] * 1.0
    return _engine.softmax(x, given)


def softmax_backward(dy: Operand, y: Operand, **options: Unpack[o.SoftmaxBackwardOptions]) -> Any:
    """The gradient of x, given y = softmax(x) and its gradient."""
    return _engine.softmax_backward(dy, y, options)


def attention(q: Array, k: Array, v: Array, **options: Unpack[o.AttentionOptions]) -> Any:
    """out and lse, for q (B, H, Sq, D), k (B, Hk, Sk, D) and v (B, Hk, Sk, Dv).

    `causal`, `window`, `layout` and `block_indices` limit what a query sees. `scale`, `score` and `sinks` shape the
    scores. `q_offsets` and `kv_offsets` pack sequences, and `kv_lengths` and `pages` read a cache.
    """
    return _engine.attention(q, k, v, options)


def attention_backward(
    dout: Array, q: Array, k: Array, v: Array, out: Array, lse: Array, **options: Unpack[o.AttentionBackwardOptions]
) -> Any:
    """dq, dk and dv, and with `sinks` also their gradient. It takes the options that the forward pass had."""
    return _engine.attention_backward(dout, q, k, v, out, lse, options)


def rmsnorm(x: Array, **options: Unpack[o.RmsnormOptions]) -> Any:
    """x / √(mean x² + `eps`) · `weight`. With `residual` it normalises the sum, and returns that too."""
    return _engine.rmsnorm(x, options)


def layernorm(x: Array, **options: Unpack[o.LayernormOptions]) -> Any:
    """(x − mean) / √(variance + `eps`) · `weight` + `bias`. `residual` is as in `rmsnorm`."""
    return _engine.layernorm(x, options)


def rmsnorm_backward(dy: Array, x: Array, **options: Unpack[o.RmsnormOptions]) -> Any:
    """dx, and with `weight` also dweight. x is what was normalised, and `residual` is a gradient to add to dx."""
    return _engine.rmsnorm_backward(dy, x, options)


def layernorm_backward(dy: Array, x: Array, **options: Unpack[o.LayernormOptions]) -> Any:
    """As `rmsnorm_backward`, and with `bias` also dbias."""
    return _engine.layernorm_backward(dy, x, options)


def cross_entropy(logits: Array, targets: Positions, **options: Unpack[o.CrossEntropyOptions]) -> Any:
    """Each row's loss, and its log-sum-exp. A row whose target is `ignore`, by default -100, has a loss of 0."""
    return _engine.cross_entropy(logits, targets, options)


def cross_entropy_backward(
    dloss: float | Array,
    logits: Array,
    targets: Positions,
    lse: Array,
    **options: Unpack[o.CrossEntropyBackwardOptions],
) -> Any:
    """The gradient of the logits: dloss · (softmax − one-hot)."""
    return _engine.cross_entropy_backward(dloss, logits, targets, lse, options)


def topk(x: Array, k: int, **options: Unpack[o.TopkOptions]) -> Any:
    """The k largest of each row, descending, and their positions."""
    return _engine.topk(x, k, options)


def route(experts: Array, count: int, **options: Unpack[o.RouteOptions]) -> Any:
    """Sorts `experts` (tokens, k). Returns offsets and gather, for `gemm`, and slots, for `take`."""
    return _engine.route(experts, count, options)


def take(x: Array, positions: Positions, **options: Unpack[o.TakeOptions]) -> Any:
    """Rows of x along its first axis; or with `weights`, their weighted sum over the last axis of positions."""
    return _engine.take(x, positions, options)


def quantize(x: Array, **options: Unpack[o.QuantizeOptions]) -> Any:
    """q in FP8 and an f32 scale, with x ≈ q·scale. `per` says what one scale covers."""
    return _engine.quantize(x, options)


def dequantize(q: Array, scale: Array, **options: Unpack[o.DequantizeOptions]) -> Any:
    """q·scale, in bf16 by default."""
    return _engine.dequantize(q, scale, options)


def rope(x: Array, cos: Array, sin: Array, **options: Unpack[o.RopeOptions]) -> Any:
    """Turns pairs of columns of x (…, S, D) by the tables' row s, or by that of `positions`. `inverse` turns back."""
    return _engine.rope(x, cos, sin, options)


def index_copy(out: Out, positions: Positions, src: Array) -> Out:
    """Writes row i of src to row positions[i] of out, and returns out. Of repeats the last wins."""
    _engine.index_copy(out, positions, src)
    return out


def index_add(out: Out, positions: Positions, src: Array) -> Out:
    """Adds row i of src to row positions[i] of out, in a fixed order, and returns out."""
    _engine.index_add(out, positions, src)
    return out


def copy(out: Out, src: Array) -> Out:
    """Writes src, broadcast and converted, to out, and returns out."""
    _engine.copy(out, src)
    return out


def from_dlpack(x: Array) -> _engine.Tensor:
    """A tilua.Tensor over the memory of x, which it keeps alive."""
    imported: _engine.Tensor = _engine.from_dlpack(x)
    return imported
