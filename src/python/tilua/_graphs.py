"""Samples of device time. Each is a CUDA graph, which PyTorch captures so that its allocator takes part."""

from collections.abc import Callable

import torch

from tilua import _engine


class Graphs:
    """Makes the samplers of one race, on the current stream, unless that is the default one, which cannot capture."""

    def __init__(self) -> None:
        self._gpu = _engine.gpu(torch.cuda.current_device())
        self._scratch = torch.empty(_engine.lua["flush_bytes"](), dtype=torch.uint8, device="cuda")
        current = torch.cuda.current_stream()
        self._stream = current if current.cuda_stream else torch.cuda.Stream()
        torch.cuda.synchronize()

    def _flush(self) -> None:
        self._gpu.flush_l2(self._stream.cuda_stream, self._scratch.data_ptr(), self._scratch.nbytes)

    def _record(self, fn: Callable[[], object], cache: str, replays: int) -> int:
        """Flushes L2, or warms it with a replay, and puts the replays between two events. Returns their nodes."""
        gpu, stream = self._gpu, self._stream.cuda_stream
        (self._flush if cache == "cold" else fn)()
        gpu.start_timer(stream)
        before = gpu.count_nodes(stream)
        for _ in range(replays):
            fn()
        timed = gpu.count_nodes(stream) - before
        gpu.stop_timer(stream)
        return timed

    def _capture(self, graph: torch.cuda.CUDAGraph, record: Callable[[], int]) -> int:
        """PyTorch's allocator and generator do not survive a capture that fails, so it is given a sound one to end."""
        with torch.cuda.graph(graph, stream=self._stream):
            try:
                return record()
            except BaseException:
                self._gpu.restart_capture(self._stream.cuda_stream)
                self._flush()  # it warns of an empty graph
                raise

    def sampler(self, fn: Callable[[], object], name: str, cache: str, replays: int) -> Callable[[], float]:
        """A function that takes a sample, and gives the microseconds of one replay."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            fn()  # libraries set up for a stream at its first use, which must not be captured
            self._flush()
        try:
            nodes = self._capture(graph, lambda: self._record(fn, cache, replays))
        except RuntimeError as problem:
            reason = str(problem).strip().partition("\n")[0]
            raise ValueError(f"bench: {name} cannot be captured in a CUDA graph: {reason}") from problem
        if nodes == 0:
            raise ValueError(f"bench: {name} launched nothing on the current stream, so there is nothing to time")

        def sample() -> float:
            with torch.cuda.stream(self._stream):
                graph.replay()
            return self._gpu.read_timer(self._stream.cuda_stream) / replays

        sample()  # the first replay uploads the graph
        return sample
