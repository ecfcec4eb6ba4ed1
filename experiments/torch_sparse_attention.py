"""A block-sparse attention module, trained to copy the token from 10 places back, which its window reaches."""

import argparse

import torch
from torch import Tensor, nn

import tilua
import tilua.torch as tt

VOCABULARY, LAG = 16, 10


class SparseAttention(nn.Module):
    """Causal self-attention over the blocks of a layout. The weights stay in f32, whatever x is."""

    def __init__(self, width: int, heads: int, layout: tilua.Layout) -> None:
        super().__init__()
        self.heads, self.layout = heads, layout
        self.qkv = nn.Parameter(torch.randn(3 * width, width) * width**-0.5)
        self.out = nn.Parameter(torch.randn(width, width) * width**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = tt.linear(x, self.qkv.to(x.dtype)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = tt.attention(q, k, v, causal=True, layout=self.layout)
        return tt.linear(mixed.transpose(1, 2).flatten(2), self.out.to(x.dtype), residual=x)


def train(steps: int, device: str) -> list[float]:
    batch, seq, width, dtype = (32, 256, 128, torch.bfloat16) if device == "cuda" else (4, 64, 32, torch.float32)
    layout = tilua.layout.longformer(seq=seq, block=16, window_blocks=3, causal=True)
    print(layout)
    embedding, places = nn.Embedding(VOCABULARY, width), nn.Parameter(torch.randn(seq, width))
    attention, head = SparseAttention(width, 2, layout), nn.Linear(width, VOCABULARY)
    optimizer = torch.optim.Adam([*nn.ModuleList([embedding, attention, head]).parameters(), places], lr=0.01)
    losses = []
    for step in range(steps):
        tokens = torch.randint(VOCABULARY, (batch, seq))
        logits = head(attention((embedding(tokens) + places).to(dtype)).float())
        loss = tt.cross_entropy(logits[:, LAG:], tokens[:, :-LAG]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % 25 == 0 or step == steps - 1:
            print(f"step {step:3}  loss {losses[-1]:.3f}")
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_default_device(args.device)
    train(args.steps, args.device)
