"""Uninitialised results, for the ops and their fakes."""

from collections.abc import Sequence

import torch
from torch import Tensor


def empty_heads(like: Tensor, shape: Sequence[int]) -> Tensor:
    """If `like` is (B, H, S, D) as a view of (B, S, H, D), so is this, and merging its heads copies nothing."""
    if like.dim() == 4 and like.stride(1) < like.stride(2):
        return torch.empty_permuted(shape, (0, 2, 1, 3), dtype=like.dtype, device=like.device)
    return like.new_empty(shape)


def empty_sums(like: Tensor, shape: Sequence[int]) -> Tensor:
    """In the dtype that sums of `like` have: f32, or on the reference f64."""
    return like.new_empty(shape, dtype=torch.promote_types(like.dtype, torch.float32))
