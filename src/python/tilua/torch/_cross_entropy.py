"""Cross-entropy."""

from typing import Any

import torch
from torch import Tensor

import tilua
from tilua.torch._results import empty_sums


@torch.library.custom_op("tilua::cross_entropy", mutates_args=())
def _cross_entropy(logits: Tensor, targets: Tensor, ignore: int | None) -> tuple[Tensor, Tensor]:
    loss, lse = tilua.cross_entropy(logits, targets, ignore=ignore)
    return loss, lse


@_cross_entropy.register_fake
def _(logits: Tensor, targets: Tensor, ignore: int | None) -> tuple[Tensor, Tensor]:
    return empty_sums(logits, logits.shape[:-1]), empty_sums(logits, logits.shape[:-1])


@torch.library.custom_op("tilua::cross_entropy_backward", mutates_args=())
def _cross_entropy_backward(dloss: Tensor, logits: Tensor, targets: Tensor, lse: Tensor, ignore: int | None) -> Tensor:
    dlogits: Tensor = tilua.cross_entropy_backward(dloss, logits, targets, lse, ignore=ignore)
    return dlogits


@_cross_entropy_backward.register_fake
def _(dloss: Tensor, logits: Tensor, targets: Tensor, lse: Tensor, ignore: int | None) -> Tensor:
    return logits.new_empty(logits.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    logits, targets, ctx.ignore = inputs
    ctx.save_for_backward(logits, targets, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, dloss: Tensor, _: None) -> tuple[Tensor | None, ...]:
    return _cross_entropy_backward(dloss, *ctx.saved_tensors, ctx.ignore), None, None


_cross_entropy.register_autograd(_backward, setup_context=_save)


def cross_entropy(logits: Tensor, targets: Tensor, *, ignore: int | None = None) -> Tensor:
    """The loss of each row along the last axis, in f32. It is 0 where the target is `ignore`, by default -100."""
    loss: Tensor = _cross_entropy(logits, targets, ignore)[0]
    return loss
