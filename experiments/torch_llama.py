"""A Llama-3-8B layer through tilua.torch, checked against and raced with PyTorch under torch.compile."""

import argparse
import contextlib
import sys
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilua
import tilua.torch as tt

EPS = 1e-5


class Size(NamedTuple):
    tokens: int = 8192
    heads: int = 32
    kv_heads: int = 8
    head: int = 128
    hidden: int = 14336


SMALL = Size(32, 4, 2, 16, 96)


class Layer(NamedTuple):
    """The input, the weights, and the tables of rotary angles. Gate and value alternate in the rows of `up`."""

    x: Tensor
    first_norm: Tensor
    qkv: Tensor
    out: Tensor
    second_norm: Tensor
    up: Tensor
    down: Tensor
    cos: Tensor
    sin: Tensor


def random_layer(size: Size, device: str) -> Layer:
    width, dtype = size.heads * size.head, torch.bfloat16 if device == "cuda" else torch.float32

    def weights(rows: int, columns: int) -> Tensor:
        scale: float = columns**-0.5
        return torch.randn(rows, columns) * scale

    with torch.device(device):
        qkv = weights((size.heads + 2 * size.kv_heads) * size.head, width)
        attention = torch.ones(width), qkv, weights(width, width)
        mlp = torch.ones(width), weights(2 * size.hidden, width), weights(width, size.hidden)
        leaves = [t.to(dtype).requires_grad_() for t in (torch.randn(1, size.tokens, width), *attention, *mlp)]
        angles = torch.outer(torch.arange(size.tokens), 500000 ** -(torch.arange(0, size.head, 2) / size.head))
        return Layer._make([*leaves, angles.cos(), angles.sin()])


def split_heads(qkv: Tensor, p: Layer) -> list[Tensor]:
    head, width = 2 * p.cos.shape[1], p.x.shape[-1]
    parts = qkv.split([width, (qkv.shape[-1] - width) // 2, (qkv.shape[-1] - width) // 2], -1)
    return [part.unflatten(-1, (-1, head)).transpose(1, 2) for part in parts]


def ours(p: Layer) -> Tensor:
    q, k, v = split_heads(tt.linear(tt.rmsnorm(p.x, p.first_norm, EPS), p.qkv), p)
    mixed = tt.attention(tt.rope(q, p.cos, p.sin), tt.rope(k, p.cos, p.sin), v, causal=True, deterministic=False)
    x = tt.linear(mixed.transpose(1, 2).flatten(2), p.out, residual=p.x)
    return tt.mlp(tt.rmsnorm(x, p.second_norm, EPS), p.up, p.down, "swiglu", residual=x)


def in_halves(p: Layer) -> Layer:
    """The layer as `plain` takes it, and as is faster for PyTorch: the gates' rows first, and then the values'."""
    return p._replace(up=torch.cat([p.up[0::2], p.up[1::2]]).detach().requires_grad_())


def plain(p: Layer) -> Tensor:
    def rope(x: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        return torch.cat([a * p.cos - b * p.sin, a * p.sin + b * p.cos], -1).to(x.dtype)

    q, k, v = split_heads(F.linear(F.rms_norm(p.x, p.first_norm.shape, p.first_norm, EPS), p.qkv), p)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if q.is_cuda else contextlib.nullcontext():
        mixed = F.scaled_dot_product_attention(rope(q), rope(k), v, is_causal=True, enable_gqa=True)
    x = p.x + F.linear(mixed.transpose(1, 2).flatten(2), p.out)
    gate, value = F.linear(F.rms_norm(x, p.second_norm.shape, p.second_norm, EPS), p.up).chunk(2, -1)
    return x + F.linear(F.silu(gate) * value, p.down)


def with_backward(layer: Callable[[Layer], Tensor], p: Layer, dy: Tensor) -> tuple[Tensor, ...]:
    """The result, and the gradients of the input and the weights."""
    y = layer(p)
    return y.detach(), *torch.autograd.grad(y, [t for t in p if t.requires_grad], dy)


def race(size: Size, device: str, compiles: bool) -> tuple[float, dict[str, dict[str, float]]]:
    """The largest relative difference between the two, and their timings, forward and backward."""
    p = random_layer(size, device)
    halves, dy = in_halves(p), torch.randn_like(p.x)
    peer = torch.compile(plain, fullgraph=True, dynamic=False) if compiles else plain
    variants = {"tilua": lambda: with_backward(ours, p, dy), "PyTorch": lambda: with_backward(peer, halves, dy)}
    got, want = list(variants["tilua"]()), variants["PyTorch"]()
    got[-2] = torch.cat([got[-2][0::2], got[-2][1::2]])
    errors = torch.stack([(a.float() - b.float()).norm() / b.float().norm() for a, b in zip(got, want, strict=True)])
    return errors.max().item(), tilua.bench(variants, samples=11)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small layer, with nothing compiled, as on the CPU")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    args = parser.parse_args()
    torch.manual_seed(0)
    full = args.device == "cuda" and not args.quick
    error, timings = race(Size() if full else SMALL, args.device, full)
    print(f"{timings}\nResults and gradients differ by at most {error:.2%}.")
    sys.exit(not error < 0.03)


if __name__ == "__main__":
    main()
