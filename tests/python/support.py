"""What the tests share. TILUA_DEVICE=cpu keeps them off the GPU, and TILUA names the program."""

import os
import pathlib
import subprocess
import sys
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
PROGRAM = pathlib.Path(os.environ.get("TILUA", ROOT / "build/tilua"))

needs_program = unittest.skipUnless(PROGRAM.exists(), "needs the tilua program")


def run(*command, **arguments):
    ran = subprocess.run([str(word) for word in command], capture_output=True, text=True, **arguments)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def run_python(*words, **arguments):
    return run(sys.executable, "-B", *words, **arguments)
