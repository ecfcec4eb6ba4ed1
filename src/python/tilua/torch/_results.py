"""Uninitialised results, for the ops and their fakes."""

from collections.abc import Sequence

import torch
from torch import Tensor


def is_by_rows(x: Tensor) -> bool:
    """Whether x is (B, H, S, D) as a view of (B, S, H, D). Merging the heads of such a tensor copies nothing."""
    return x.dim() == 4 and bool(x.stride(1) < x.stride(2))


def empty_heads(like: Tensor, shape: Sequence[int], by_rows: bool) -> Tensor:
    """In that order, or else row-major."""
    if by_rows:
        return torch.empty_permuted(shape, (0, 2, 1, 3), dtype=like.dtype, device=like.device)
    return like.new_empty(shape)


def empty_sums(like: Tensor, shape: Sequence[int], *, keeps_f64: bool = False) -> Tensor:
    """In f32, as most ops give them whatever the dtype of `like`."""
    return like.new_empty(shape, dtype=like.dtype if keeps_f64 and like.dtype == torch.float64 else torch.float32)
