"""The GPUs and streams that are in use, for what has no operand to tell it."""

import sys

from tilua import _engine


def torch_ordinal() -> int | None:
    """PyTorch's current GPU, if PyTorch has used any."""
    torch = sys.modules.get("torch")
    return torch.cuda.current_device() if torch and torch.cuda.is_initialized() else None


def synchronize() -> None:
    """Waits for the current stream of each GPU that has run an op, and raises if a kernel has met a bad position."""
    torch = sys.modules["torch"] if torch_ordinal() is not None else None
    for gpu in _engine.open_gpus():
        gpu.synchronize(torch.cuda.current_stream(gpu.ordinal).cuda_stream if torch else 0)
