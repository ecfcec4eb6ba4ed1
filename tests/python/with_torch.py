"""PyTorch, and the device and dtype to test on. Importing this skips a module where there is no PyTorch."""

import importlib.util
import os
import unittest

import tilua

if not importlib.util.find_spec("torch"):
    raise unittest.SkipTest("needs PyTorch")

import torch

tt = tilua.torch

ON_GPU = os.environ.get("TILUA_DEVICE") != "cpu" and not tilua.build.endswith(".cpu") and torch.cuda.is_available()
DEVICE, DTYPE = ("cuda", torch.bfloat16) if ON_GPU else ("cpu", torch.float32)
TOLERANCE = 2e-2 if ON_GPU else 1e-5

needs_gpu = unittest.skipUnless(ON_GPU, "needs a GPU")

torch.manual_seed(0)


def randn(*shape, scale=1.0, dtype=DTYPE, grad=False):
    return (scale * torch.randn(shape, device=DEVICE)).to(dtype).requires_grad_(grad)


def assert_near(got, want, tolerance=TOLERANCE):
    assert got.shape == want.shape, f"the shape is {got.shape}, and not {want.shape}"
    error = ((got.double() - want.double()).norm() / want.double().norm().clamp_min(1e-30)).item()
    assert error <= tolerance, f"the relative error is {error}"
