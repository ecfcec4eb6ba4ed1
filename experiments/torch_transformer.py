"""Trains one small transformer twice, through tilua.torch and in plain PyTorch, and exits 1 if the losses part.

It learns the bytes of a module of Python's standard library. The weights are f32; on a GPU, all else is bf16.
"""

import argparse
import copy
import inspect
import sys
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tilua.torch

WINDOW, MOST_GAP = 20, 0.03  # the means of that many steps may differ by this share


def plain_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    y = F.linear(x, weight, bias)
    return F.gelu(y, approximate="tanh") if activation == "gelu_tanh" else y


PLAIN = SimpleNamespace(
    linear=plain_linear,
    attention=lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=causal),
    layernorm=lambda x, weight, bias, eps: F.layer_norm(x, weight.shape, weight, bias, eps),
    cross_entropy=lambda logits, targets: F.cross_entropy(logits.float().mT, targets, reduction="none"),
)


def cast(layer: nn.Linear | nn.LayerNorm, x: Tensor) -> tuple[Tensor, Tensor]:
    return layer.weight.to(x.dtype), layer.bias.to(x.dtype)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, ops: Any, x: Tensor) -> Any:
        qkv = ops.linear(ops.layernorm(x, *cast(self.first_norm, x), 1e-5), *cast(self.qkv, x))
        mixed = ops.attention(*qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4), causal=True)
        x = x + ops.linear(mixed.transpose(1, 2).flatten(2), *cast(self.out, x))
        hidden = ops.linear(ops.layernorm(x, *cast(self.second_norm, x), 1e-5), *cast(self.up, x), "gelu_tanh")
        return x + ops.linear(hidden, *cast(self.down, x))


class Transformer(nn.Module):
    def __init__(self, seq: int, width: int, heads: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.embedding, self.places = nn.Embedding(256, width), nn.Parameter(0.1 * torch.randn(seq, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(2))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 256)

    def forward(self, ops: Any, tokens: Tensor) -> Any:
        x = (self.embedding(tokens[:, :-1]) + self.places).to(self.dtype)
        for block in self.blocks:
            x = block(ops, x)
        logits = ops.linear(ops.layernorm(x, *cast(self.norm, x), 1e-5), *cast(self.head, x))
        return ops.cross_entropy(logits, tokens[:, 1:]).mean()


def train(ops: Any, model: Transformer, batches: Tensor) -> Tensor:
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-3), []
    for tokens in batches:
        loss = model(ops, tokens)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_default_device(args.device)
    on_gpu = args.device == "cuda"
    batch, seq, width, heads, dtype = (32, 128, 256, 4, torch.bfloat16) if on_gpu else (2, 16, 32, 2, torch.float32)

    text = torch.tensor(list(inspect.getsource(argparse).encode()))
    batches = text[torch.randint(len(text) - seq, (args.steps, batch, 1)) + torch.arange(seq + 1)]
    model = Transformer(seq, width, heads, dtype)
    ours, plain = (train(ops, copy.deepcopy(model), batches).split(WINDOW) for ops in (tilua.torch, PLAIN))

    print("steps   tilua  PyTorch")
    gap = 0.0
    for i, (got, want) in enumerate(zip(ours, plain, strict=True)):
        print(f"{i * WINDOW + len(got):5}  {got.mean():6.3f}   {want.mean():6.3f}")
        gap = max(abs(got.mean() / want.mean() - 1).nan_to_num(1).item(), gap)
    print(f"The largest gap is {gap:.2%}.")
    sys.exit(gap > MOST_GAP)


if __name__ == "__main__":
    main()
