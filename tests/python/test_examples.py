"""The manual's blocks of Python, and the scripts in experiments/. "```python torch" marks one that needs PyTorch."""

import contextlib
import importlib.util
import io
import os
import re
import runpy
import sys
import tempfile
import unittest
from unittest import mock

from support import ROOT

PAGES = "README.md", "docs/python.md", "docs/quack.md", "docs/sparse.md"

needs_torch = unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")


class Examples(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def run_blocks(self, marked):
        ran = 0
        for path in map(ROOT.joinpath, PAGES):
            for mark, code in re.findall(r"^```python *(\w*)\n(.*?)^```", path.read_text(), re.MULTILINE | re.DOTALL):
                if mark == marked:
                    with self.subTest(path.name, block=ran), contextlib.redirect_stdout(io.StringIO()):
                        exec(compile(code, path, "exec"), {})
                    ran += 1
        self.assertGreater(ran, 0)

    def run_script(self, name, *words, has_device=True):
        """In this process, which has PyTorch loaded. Returns what it prints."""
        from with_torch import DEVICE, torch

        self.addCleanup(torch.set_default_device, None)
        argv, printed = [name, *words, *(["--device", DEVICE] if has_device else [])], io.StringIO()
        with mock.patch.multiple(sys, argv=argv, path=[str(ROOT / "experiments"), *sys.path], stdout=printed):
            try:
                runpy.run_path(str(ROOT / "experiments" / name), run_name="__main__")
            except SystemExit as end:
                self.assertFalse(end.code, printed.getvalue())
        return printed.getvalue()

    def test_the_manuals_numpy_blocks(self):
        self.run_blocks("")

    @needs_torch
    def test_the_manuals_torch_blocks(self):
        from with_torch import ON_GPU, torch

        with mock.patch.object(torch.cuda, "is_available", return_value=ON_GPU):
            self.run_blocks("torch")

    @needs_torch
    def test_sparse_attention_learns(self):
        self.assertLess(float(self.run_script("torch_sparse_attention.py", "--steps=200").split()[-1]), 0.5)

    @needs_torch
    def test_a_transformer_follows_plain_pytorch_for_200_steps(self):
        from with_torch import ON_GPU

        most = 0.75 if ON_GPU else 0.6  # the GPU's larger model has learnt much by the first mean
        losses = [float(line.split()[1]) for line in self.run_script("torch_transformer.py").splitlines()[1:-1]]
        self.assertTrue(len(losses) == 10 and losses[-1] < most * losses[0], losses)

    @needs_torch
    def test_the_llama_layer_agrees_with_plain_pytorch(self):
        self.assertIn("differ by at most", self.run_script("torch_llama.py", "--quick"))

    @needs_torch
    def test_the_baselines_list_their_rows(self):
        rows = self.run_script("pytorch_baselines.py", "--list", "8192x128, causal", has_device=False).splitlines()
        self.assertEqual(len(rows), 4)
        self.assertIn("attention 2x16x8192x128, causal, cuDNN", rows)
