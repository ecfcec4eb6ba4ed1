"""What only a GPU shows: streams, graphs, the allocator and the timer."""

import gc
import json
import pathlib
import tempfile
import threading
import unittest

import tilua
from support import run_python
from with_torch import assert_near, needs_gpu, randn, torch, tt

MILLISECOND = 2_000_000  # in cycles, roughly


def product(a, b):
    return a.double() @ b.double()


@needs_gpu
class Streams(unittest.TestCase):
    def test_an_op_keeps_its_place_in_a_side_stream(self):
        a, b, copies = randn(256, 256), torch.ones(256, 256, device="cuda", dtype=torch.bfloat16), []
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for i in range(100):
                torch.cuda._sleep(MILLISECOND // 10)
                a.fill_(i)
                copies.append(tilua.gemm(a, b).clone())
            self.assertEqual([copy.unique().tolist() for copy in copies], [[256 * i] for i in range(100)])

    def test_nothing_waits_for_a_busy_stream_even_with_a_new_layout(self):
        q, deep = randn(1, 2, 256, 64, grad=True), randn(64, 16384)

        def work(seed):
            layout = tilua.layout.random(rows=256, cols=256, block=64, density=0.5, seed=seed)
            torch.autograd.grad(tt.attention(q, q, q, layout=layout), q, q.detach())
            tilua.gemm(deep, deep.T, gather=[seed, 2])

        for stream in torch.cuda.current_stream(), torch.cuda.Stream():
            with torch.cuda.stream(stream):
                work(0), work(1)  # the driver may wait as it loads a kernel
                torch.cuda._sleep(500 * MILLISECOND)
                asleep = stream.record_event()
                work(3 if stream.cuda_stream else 2)
                self.assertFalse(asleep.query())
            torch.cuda.synchronize()

    def test_threads_and_streams_run_at_once_without_sharing_counters(self):
        a, wrong = randn(2048, 512), []
        want = tilua.gemm(a, a.T, config={"scheduler": "dynamic"})
        torch.cuda.synchronize()

        def work():
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(20 * MILLISECOND)
                results = [tilua.gemm(a, a.T, config={"scheduler": "dynamic"}) for _ in range(30)]
                wrong.append(sum(not torch.equal(result, want) for result in results))

        threads = [threading.Thread(target=work) for _ in range(4)]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
        self.assertEqual(wrong, [0] * 4)

    def test_results_and_workspaces_come_from_torchs_allocator(self):
        a = randn(128, 65536)
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        y = tilua.gemm(a, a.T, config={"split_k": 16, "merge": "pass"})
        self.assertEqual(torch.cuda.memory_allocated() - before, y.nbytes)
        self.assertGreater(torch.cuda.max_memory_allocated() - before, 16 * y.nbytes)
        assert_near(y, product(a, a.T))

    def test_a_bad_position_is_an_error_at_the_next_wait_and_only_then(self):
        logits = randn(2, 8)
        tilua.cross_entropy(logits, torch.tensor([0, 8], device="cuda"))
        with self.assertRaisesRegex(ValueError, "cross_entropy: targets held a bad position"):
            tilua.synchronize()
        assert_near(tilua.softmax(logits), logits.double().softmax(-1))

    def test_routing_and_groups_take_tensors_on_the_gpu(self):
        x, w = randn(40, 64), randn(4, 64, 32)
        weights, experts = tilua.topk(randn(40, 4), 2)
        offsets, gather, slots = tilua.route(experts, 4)
        y = tilua.take(tilua.gemm(x, w, m_offsets=offsets, gather=gather), slots, weights=weights)
        assert_near(y, torch.einsum("tk,ti,tkij->tj", weights.double(), x.double(), w.double()[experts]))

    def test_tensors_on_two_devices_are_refused(self):
        with self.assertRaisesRegex(ValueError, "a is on the GPU and b on the CPU"):
            tilua.gemm(randn(8, 8), randn(8, 8).cpu())


@needs_gpu
class Graphs(unittest.TestCase):
    def test_a_training_step_replays_on_new_data_after_its_layout_has_gone(self):
        x, w = randn(1, 2, 256, 64), randn(64, 64, scale=0.125, grad=True)

        def step():
            h = tt.linear(tt.rmsnorm(x), w, activation="silu")
            out = tt.attention(h, h, h, layout=tilua.layout.longformer(seq=256, block=32), kv_lengths=[200])
            return torch.autograd.grad(out.float().square().sum(), w)[0]

        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            gradient = step()
        gc.collect()
        for rows in range(1, 900):  # enough new tables for the dropped ones to be freed
            tilua.gemm(x[0, 0], w, gather=[rows % 256, rows // 256])
        x.normal_()
        graph.replay()
        torch.testing.assert_close(gradient, step(), rtol=0, atol=0)

    def test_the_first_op_of_a_process_may_be_captured(self):
        script = """if True:
            import tilua, torch
            a, graph = torch.ones(64, 64, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = tilua.gemm(a, a, layout=tilua.layout.dense(seq=64)).to_dense()
            graph.replay()
            print(y.unique().tolist())"""
        self.assertEqual(run_python("-c", script), "[64.0]\n")


@needs_gpu
class Lab(unittest.TestCase):
    def test_ours_and_torchs_race_and_are_recorded(self):
        a = randn(2048, 2048)
        for cache in "cold", "hot":
            variants = {"ours": lambda: tilua.gemm(a, a.T), "torch": lambda: a @ a.T}
            timings = tilua.bench(variants, flops=2 * 2048**3, cache=cache, samples=5)
            self.assertTrue(0.5 < timings["ours"]["us"] / timings["torch"]["us"] < 2, str(timings))
            self.assertTrue(0.05 < timings["torch"]["roofline"] < 1, str(timings))
        with tempfile.TemporaryDirectory() as folder:
            path = tilua.record(experiment="race", ok=True, timing=timings["torch"], log=folder + "/log")
            self.assertEqual(json.loads(pathlib.Path(path).read_text())["device"], torch.cuda.get_device_name())

    def test_a_timing_is_device_time(self):
        short, long = (tilua.bench(lambda n=n: torch.cuda._sleep(n * MILLISECOND), samples=3)["us"] for n in (1, 2))
        self.assertAlmostEqual(long / short, 2, delta=0.2)

    def test_what_cannot_be_captured_is_refused_and_torch_survives(self):
        x = randn(8)
        for fn in lambda: x.sum().item(), torch.cuda.synchronize:
            with self.assertRaisesRegex(ValueError, "the function cannot be captured"):
                tilua.bench(fn)
            self.assertTrue(randn(8).isfinite().all())
            torch.cuda.empty_cache()
        with self.assertRaisesRegex(ValueError, "launched nothing"):
            tilua.bench(lambda: None)
        self.assertGreater(tilua.bench(lambda: tilua.softmax(x), samples=3)["us"], 0)

    def test_the_modes_run_on_a_side_stream(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            a = randn(300, 200)
            self.assertEqual(tilua.assert_check(lambda: tilua.gemm(a, a.T))["elements"], 300 * 300)
            self.assertIn(tilua.explain(lambda: tilua.gemm(a, a.T))[0]["backend"], ("hopper", "portable"))
            assert_near(tilua.gemm(a, a.T, backend="reference"), product(a, a.T))
