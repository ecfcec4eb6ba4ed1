import json
import pathlib
import tempfile
import threading
import time
import unittest

import numpy as np

import tilua
from support import PROGRAM, needs_program, run

X = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float32)


class Check(unittest.TestCase):
    def test_every_op_is_judged_and_delivers_its_result(self):
        total, results = np.ones_like(X), []

        def fn():
            results.append(tilua.softmax(tilua.gemm(X, X, out=total, accumulate=True)))
            tilua.gemm(X[:0], X)

        verdict = tilua.assert_check(fn)
        self.assertEqual((verdict["ok"], verdict["elements"], verdict["wrong"]), (True, 512, 0))
        self.assertRegex(str(verdict), "^ok: 512 elements in ")
        np.testing.assert_allclose(total, X @ X + 1, atol=1e-5)
        np.testing.assert_array_equal(results[0], tilua.softmax(total))

    def test_a_function_that_runs_no_op_is_not_ok(self):
        self.assertFalse(tilua.check(lambda: X @ X)["ok"])
        with self.assertRaisesRegex(AssertionError, "nothing was checked"):
            tilua.assert_check(lambda: None)

    def test_ops_on_another_thread_are_checked(self):
        def fn():
            thread = threading.Thread(target=tilua.softmax, args=[X])
            thread.start()
            thread.join()

        self.assertEqual(tilua.check(fn)["elements"], X.size)

    def test_a_verdict_is_true_if_it_is_ok(self):
        self.assertTrue(tilua.check(lambda: tilua.gemm(X, X, accumulate=np.False_)))
        self.assertFalse(tilua.check(lambda: None))

    def test_a_mistake_ends_the_check_and_nothing_else(self):
        with self.assertRaisesRegex(ValueError, "b must have 16 rows"):
            tilua.check(lambda: tilua.gemm(X, X[:3]))
        with self.assertRaisesRegex(ValueError, "hopper"):
            tilua.check(lambda: tilua.gemm(X, X, backend="hopper"))
        self.assertTrue(tilua.check(lambda: tilua.gemm(X, X))["ok"])

    def test_explain_plans_for_a_card_with_the_config_that_was_asked_for(self):
        x = X.astype(np.float16)
        ops = tilua.explain(lambda: tilua.gemm(x, x, config={"tile_m": 128}), card="H100")
        self.assertEqual([(op["op"], op["backend"], op["config"]["tile_m"]) for op in ops], [("gemm", "hopper", 128)])
        self.assertIn("launches", str(ops))

    def test_there_is_nothing_to_tune_on_the_cpu(self):
        self.assertRegex(str(tilua.tune(lambda: tilua.gemm(X, X))), "^nothing to tune")


class Bench(unittest.TestCase):
    def test_a_timing_has_luas_fields(self):
        timing = tilua.bench(lambda: tilua.gemm(X, X + 1), samples=3)
        self.assertEqual((timing["flops"], timing["bytes"]), (2 * 16**3, 3 * X.nbytes))
        self.assertEqual((timing["device"], timing["backend"], timing["ops"][0]["op"]), ("cpu", "reference", "gemm"))
        self.assertEqual((len(timing["samples"]), timing["us"]), (3, sorted(timing["samples"])[1]))
        self.assertEqual(json.loads(json.dumps(timing)), timing)

    def test_any_callables_race_and_stated_work_counts(self):
        variants = {"slow": lambda: time.sleep(0.01), "ours": lambda: tilua.softmax(X)}
        timings = tilua.bench(variants, flops=1e6, samples=3)
        self.assertGreater(timings["slow"]["us"], 1e4)
        for timing in timings.values():
            self.assertAlmostEqual(timing["tflops"], 1 / timing["us"])
        self.assertRegex(str(timings), "(?s)variant.*ours.*slow.*wall clock")

    def test_a_variant_may_have_any_name(self):
        timings = tilua.bench(dict.fromkeys([1, "layout", ""], time.time), samples=1, device="cpu")
        self.assertEqual(set(timings), {"1", "layout", ""})

    def test_mistakes(self):
        with self.assertRaisesRegex(TypeError, 'the variant "a" must be a function, got 1'):
            tilua.bench({"a": 1})
        with self.assertRaisesRegex(ValueError, "flops must be a number from 0"):
            tilua.bench(print, flops=-1)
        with self.assertRaisesRegex(ValueError, "the ops run on the cpu"):
            tilua.bench(lambda: tilua.softmax(X), device="gpu")
        with self.assertRaises(ZeroDivisionError):
            tilua.bench(lambda: 1 / 0)


class Record(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.log = pathlib.Path(folder.name, "new", "log.jsonl")

    @needs_program
    def test_the_program_reports_what_was_recorded(self):
        layout = tilua.layout.dense(seq=16)
        timings = tilua.bench({"ours": lambda: tilua.gemm(X, X, layout=layout), "numpy": lambda: X @ X}, samples=3)
        common = {"experiment": "race", "params": {"n": np.int64(16), "x": X}, "baseline": "numpy", "log": self.log}
        for name, timing in timings.items():
            self.assertEqual(tilua.record(variant=name, ok=True, timing=timing, **common), str(self.log))
        tilua.record(variant="broken", ok=False, error="no good", **common)
        lines = {line["variant"]: line for line in map(json.loads, self.log.read_text().splitlines())}
        self.assertEqual(lines["ours"]["params"], {"n": 16, "x": "tensor 16x16 f32"})
        self.assertEqual((lines["ours"]["build"], lines["ours"]["layouts"][0]["rows"]), (tilua.build, ["9"]))
        self.assertAlmostEqual(lines["numpy"]["us"], timings["numpy"]["us"])
        report = run(PROGRAM, "report", self.log, "--format", "csv")
        self.assertEqual({row.split(",")[3] for row in report.splitlines()[1:]}, {"ours", "numpy", "broken"})

    def test_a_file_that_is_no_log_is_left_alone(self):
        self.log.parent.mkdir()
        self.log.write_text("notes")
        with self.assertRaisesRegex(OSError, "is not a log"):
            tilua.record(experiment="race", ok=True, log=self.log)
        self.assertEqual(self.log.read_text(), "notes")
