"""Measures the scoreboard's Python rows on a GPU, and prints each beside its bar. Exits 1 if a bar is missed."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

import tilua
import torch_llama

Row = tuple[str, float, float, float]  # a name, our microseconds and the peer's, and the most that their ratio may be

FROM_LUA = """
local T = require "tilua"
local m, n, k = T.arg("m", 0), T.arg("n", 0), T.arg("k", 0)
local x, w = T.randn { m, k }, T.randn { n, k }
print(T.bench(function() return T.gemm(x, w:t()) end, { cache = T.arg("cache", ""), samples = 31 }).us)
"""


def operands(m: int, n: int, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    x, w = (torch.randn(rows, k, dtype=torch.bfloat16, device="cuda") for rows in (m, n))
    return x, w.T


def host_us(call: Callable[[], object], calls: int = 100) -> float:
    """There are too few calls to fill the driver's queue, so none waits for the GPU."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return 1e6 * (time.perf_counter() - start) / calls


def host_rows() -> Iterator[Row]:
    for size in (128, 128, 128), (16, 4096, 4096), (2048, 2048, 2048):
        a, b = operands(*size)
        rounds = [[host_us(partial(product, a, b)) for product in (tilua.gemm, torch.matmul)] for _ in range(31)]
        ours, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
        yield f"Host time of gemm {'x'.join(map(str, size))}, against torch.matmul", ours, peer, 1


def device_rows(program: str) -> Iterator[Row]:
    """With a hot L2 the two methods are the same. With a cold one, a sample from Python has only one replay."""
    for cache, size in ("hot", 2048), ("hot", 4096), ("cold", 8192):
        a, b = operands(size, size, size)
        ours = tilua.bench(partial(tilua.gemm, a, b), cache=cache, samples=31)["us"]
        command = [program, "run", "--device=gpu", "/dev/stdin", f"cache={cache}", *(f"{x}={size}" for x in "mnk")]
        peer = float(subprocess.run(command, input=FROM_LUA, text=True, stdout=subprocess.PIPE, check=True).stdout)
        yield f"Device time of gemm {size}x{size}x{size}, {cache} L2, against Lua", ours, peer, 1.01


def llama_rows() -> Iterator[Row]:
    error, timings = torch_llama.race(torch_llama.Size(), "cuda", compiles=True)
    ours = timings["tilua"]["us"] if error < 0.03 else float("nan")
    yield "The Llama layer with its backward pass, against torch.compile", ours, timings["PyTorch"]["us"], 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=["host", "device", "llama"], default=["host", "device", "llama"])
    parser.add_argument("--program", default="build/tilua", help="the tilua program, of the same build")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, tilua {tilua.build}")
    groups = {"host": host_rows(), "device": device_rows(args.program), "llama": llama_rows()}
    missed = False
    for name, ours, peer, most in (row for group in args.rows for row in groups[group]):
        verdict = "met" if ours <= most * peer else "MISSED"
        print(f"{name:64}{ours:10.2f} us{peer:10.2f} us{ours / peer:8.3f}x  <= {most:.2f}x  {verdict}", flush=True)
        missed |= verdict != "met"
    sys.exit(missed)


if __name__ == "__main__":
    main()
