#!/usr/bin/env python3
"""Times PyTorch on the scoreboard's cases. It needs PyTorch and a GPU; tilua itself needs neither.

    python3 experiments/pytorch_baselines.py                     # every row; compiling takes most of the time
    python3 experiments/pytorch_baselines.py grouped 'softmax bf16.*eager'

A sample is one replay of a CUDA graph that rotates over input sets larger than L2, after 15 ms of rest. A figure is the
median of 11 samples. Shapes are M x N x K, in bf16 unless the row says otherwise. Results are timed, not checked.
"""
import argparse
import math
import multiprocessing
import re
import statistics
import sys
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Callable, NamedTuple, Optional

try:
    import torch
    import torch.nn.functional as F
except ImportError as problem:
    sys.exit(f"pytorch_baselines.py needs PyTorch: {problem}")

SAMPLES, REST_SECONDS, SAMPLE_US = 11, 0.015, 1000
LAUNCH_CYCLES = 200_000  # a spin that lasts until the graph is queued, so that the host's time is not counted


class Case(NamedTuple):
    run: Callable
    make_inputs: Callable[[], tuple]
    bytes_moved: Optional[int] = None  # for a case that memory bounds


# ---- Cases


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def weights(*shape):
    """Stored (..., N, K), and returned as the (..., K, N) that a product takes."""
    return (randn(*shape) * shape[-1] ** -0.5).mT


def compiled(fn):
    torch.compiler.reset()
    return torch.compile(fn, dynamic=False, fullgraph=True)


def swiglu(m, n, k):
    def run(x, w):
        pre = x @ w
        return F.silu(pre[:, 0::2]) * pre[:, 1::2]

    return Case(compiled(run), lambda: (randn(m, k), weights(n, k)))


def dact_swiglu(m, n, k):
    def run(x, w, pre):
        grad, gate, value = (x @ w).float(), pre[:, 0::2].float(), pre[:, 1::2].float()
        sigmoid = torch.sigmoid(gate)
        silu = gate * sigmoid
        dpre = torch.stack((grad * value * (sigmoid + silu * (1 - sigmoid)), grad * silu), dim=-1)
        return dpre.flatten(1).to(pre.dtype), (silu * value).to(pre.dtype)

    return Case(compiled(run), lambda: (randn(m, k), weights(n, k), randn(m, 2 * n)))


def grouped(gathers, rows=32768, tokens=4096, experts=64, width=2048):
    """The experts' loads are uniform from 0 to twice the mean."""
    loads = torch.rand(experts, device="cuda").cumsum(0)
    ends = (rows * loads / loads[-1]).round().int()
    positions = torch.randint(tokens, (rows,), device="cuda")
    return Case(
        lambda x, w: torch._grouped_mm(x[positions] if gathers else x, w, offs=ends),
        lambda: (randn(tokens if gathers else rows, width), weights(experts, width, width)),
    )


def softmax(backward, dtype, width, compiles):
    rows = 2**28 // width

    def make_inputs():
        x = randn(rows, width, dtype=dtype)
        return (x, x.softmax(-1)) if backward else (x,)

    def run(x, y=None):
        return x.softmax(-1) if y is None else torch.ops.aten._softmax_backward_data(x, y, -1, dtype)

    return Case(compiled(run) if compiles else run, make_inputs, (3 if backward else 2) * rows * width * dtype.itemsize)


def random_blocks(size, block, density):
    side = size // block
    kept = (torch.randperm(side * side, device="cuda") < round(density * side * side)).view(side, side)
    row_starts, columns = F.pad(kept.sum(1).cumsum(0), (1, 0)), kept.nonzero()[:, 1].contiguous()
    values = randn(len(columns), block, block)
    return torch.sparse_bsr_tensor(row_starts, columns, values, (size, size), check_invariants=True)


def dsd(block, size=8192):
    from torch.sparse._triton_ops import bsr_dense_mm

    sparse = random_blocks(size, block, 0.1)
    return Case(lambda y: bsr_dense_mm(sparse, y), lambda: (randn(size, size),))


def sdd(block, size=8192):
    from torch.sparse._triton_ops import sampled_addmm

    sparse = random_blocks(size, block, 0.1)
    return Case(lambda x, y: sampled_addmm(sparse, x, y, beta=0.0), lambda: (randn(size, size), weights(size, size)))


def attention(is_sparse, seq=8192, heads=16, width=128, block=128, window_blocks=5):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def longformer(_batch, _head, row, column):
        r, c = row // block, column // block
        return ((r - c).abs() <= window_blocks // 2) | (r == 0) | (c == 0)

    run = F.scaled_dot_product_attention
    if is_sparse:
        mask = create_block_mask(longformer, None, None, seq, seq, device="cuda", BLOCK_SIZE=block)
        run = partial(compiled(flex_attention), block_mask=mask)
    return Case(run, lambda: tuple(randn(1, heads, seq, width) for _ in "qkv"))


def all_rows():
    """Yields each row's name, and the function that makes its case."""
    for label, case in ("swiglu", swiglu), ("dact swiglu", dact_swiglu):
        for m, n, k in (16384, 3072, 768), (8192, 14336, 4096):
            yield f"{label} {m}x{n}x{k}, compiled", partial(case, m, n, k)
    yield "grouped_mm, 32768 rows in 64 groups", partial(grouped, False)
    yield "grouped_mm, gathered from 4096 rows", partial(grouped, True)
    for op, backward in ("softmax", False), ("softmax_backward", True):
        for name, dtype in ("bf16", torch.bfloat16), ("f32", torch.float32):
            for width in 256, 4096, 32768, 50257, 131072, 262144:
                for mode, compiles in ("eager", False), ("compiled", True):
                    yield f"{op} {name}, rows of {width}, {mode}", partial(softmax, backward, dtype, width, compiles)
    for label, case in ("DSD", dsd), ("SDD", sdd):
        for block in 16, 32, 64, 128:
            yield f"{label}, 10% of blocks of {block}, Triton", partial(case, block)
    yield "attention, longformer, FlexAttention", partial(attention, True)
    yield "attention, dense SDPA", partial(attention, False)


ROWS = dict(all_rows())

# ---- Timing


def input_sets(case):
    """Enough to fill L2 four times, so that no run finds its inputs there."""
    first = case.make_inputs()
    count = math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / sum(t.nbytes for t in first))
    return [first] + [case.make_inputs() for _ in range(count - 1)]


def capture(run, sets):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for inputs in sets:
            run(*inputs)
    return graph


def replay_us(graph):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    time.sleep(REST_SECONDS)
    torch.cuda._sleep(LAUNCH_CYCLES)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


def median_us(case):
    sets = input_sets(case)
    case.run(*sets[0])  # whatever compiles does so here, outside the graph
    graph = capture(case.run, sets)
    graph.replay()
    rounds = round(SAMPLE_US / replay_us(graph))
    if rounds > 1:
        sets *= rounds
        graph = capture(case.run, sets)
    return statistics.median(replay_us(graph) for _ in range(SAMPLES)) / len(sets)


def measure(name):
    """Returns whether the row ran, and its figures or the reason."""
    try:
        torch.manual_seed(0)
        case = ROWS[name]()
        us = median_us(case)
    except Exception as problem:
        return False, f"FAILED: {type(problem).__name__}: " + str(problem).strip().partition("\n")[0]
    return True, f"{us:9.1f} us" + (f"  {case.bytes_moved / us / 1e6:.2f} TB/s" if case.bytes_moved else "")


def describe_gpu():
    if not torch.cuda.is_available():
        return None
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}"


# ---- The command line


def new_worker():
    """Only a worker opens the GPU. A failure can leave that unusable, so the next row gets a new one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def run_rows(names):
    worker, all_ran = new_worker(), True
    print(worker.submit(describe_gpu).result() or sys.exit("PyTorch finds no GPU"), flush=True)
    for name in names:
        try:
            ran, text = worker.submit(measure, name).result()
        except BrokenExecutor:
            ran, text = False, "FAILED: its process died"
        print(f"{name:{max(map(len, names))}}  {text}", flush=True)
        if not ran:
            worker.shutdown()
            worker, all_ran = new_worker(), False
    worker.shutdown()
    return all_ran


def pattern(text):
    try:
        return re.compile(text)
    except re.error as problem:
        raise argparse.ArgumentTypeError(f"{text!r}: {problem}") from None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", type=pattern, help="regular expressions; a row runs if any matches it")
    parser.add_argument("--list", action="store_true", help="print the rows' names, and run nothing")
    args = parser.parse_args()
    names = [name for name in ROWS if not args.patterns or any(p.search(name) for p in args.patterns)]
    if not names:
        parser.error("no row matches; --list names them")
    if args.list:
        print("\n".join(names))
    elif not run_rows(names):
        sys.exit(1)


if __name__ == "__main__":
    main()
