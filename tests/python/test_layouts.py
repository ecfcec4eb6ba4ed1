import copy
import json
import pathlib
import pickle
import tempfile
import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tilua
from support import PROGRAM, needs_program, run
from tilua import layout

randn = np.random.default_rng(0).standard_normal


class Layouts(unittest.TestCase):
    @needs_program
    def test_every_pattern_is_luas(self):
        cases = {
            "dense": {"seq": 64, "causal": True},
            "sliding_window": {"seq": 128, "window_blocks": 3},
            "longformer": {"seq": 256, "block": 32, "global_indices": [0, 5]},
            "bigbird": {"seq": 256, "heads": 2, "per_head": True, "seed": 3},
            "fixed": {"seq": 256, "local_blocks": 4},
            "variable": {"seq": 256, "local_blocks": [2, 4]},
            "random": {"rows": 64, "cols": 128, "density": 0.3, "seed": 1},
        }
        script = "local T, json = require 'tilua', require 'dkjson'\n" + "\n".join(
            f"print(T.layout.{name}(json.decode '{json.dumps(options)}'))" for name, options in cases.items()
        )
        drawn = "".join(f"{getattr(layout, name)(**options)}\n" for name, options in cases.items())
        self.assertEqual(drawn, run(PROGRAM, "run", "--device", "cpu", "/dev/stdin", input=script))

    def test_fields_and_operations(self):
        a, b = layout.from_strings(["110", "011"], block=32), layout.from_strings(["100", "101"], block=32)
        self.assertEqual((a.block, a.heads, a.block_rows, a.block_cols, a.nnz, a.density), (32, 1, 2, 3, 4, 4 / 6))
        self.assertEqual([x.strings() for x in (a + b, a * b, a - b)], [["110", "111"], ["100", "001"], ["010", "010"]])
        self.assertEqual((a.t().strings(), a.causal().strings()), (["10", "11", "01"], ["100", "010"]))
        self.assertEqual(repr(a), "<layout: 1 head of 2 x 3 blocks of 32, 4 kept>")
        with self.assertRaisesRegex(AttributeError, "never changes"):
            a.block = 16
        with self.assertRaisesRegex(TypeError, "the right operand must be a layout, got 1"):
            a + 1

    def test_equal_layouts_are_one_object_however_they_were_made(self):
        want = layout.from_strings(["10", "01"])
        self.assertIs(layout.from_function(rows=32, cols=32, keep=lambda _, r, c: np.bool_(r == c)), want)
        self.assertIs(layout.from_tensor(np.eye(32)), want)
        self.assertIs(pickle.loads(pickle.dumps(want)), want)
        self.assertIs(copy.deepcopy(want), want)
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "two.mtx")
            path.write_text("%%MatrixMarket matrix coordinate real general\n32 32 2\n1 1 1\n32 32 1\n")
            self.assertIs(layout.from_mtx(path), want)
        self.assertNotEqual(layout.from_strings(["10", "01"], block=32), want)

    def test_an_exception_in_keep_comes_through_lua_unchanged(self):
        with self.assertRaises(ZeroDivisionError):
            layout.from_function(rows=16, cols=16, keep=lambda h, r, c: 1 / h)
        self.assertEqual(layout.dense(seq=32).nnz, 4)


class SparseTensors(unittest.TestCase):
    LAYOUT = layout.from_strings(["101", "011"])
    MASK = np.kron([[1, 0, 1], [0, 1, 1]], np.ones((16, 16)))

    def test_the_three_products(self):
        a, b, c = randn((32, 8)), randn((8, 48)), randn((48, 4))
        s = tilua.gemm(a, b, layout=self.LAYOUT)
        self.assertEqual((s.shape, s.values.shape, s.layout), ((1, 1, 32, 48), (1, 4, 16, 16), self.LAYOUT))
        want = a @ b * self.MASK
        assert_allclose(s.to_dense()[0, 0], want)
        assert_allclose(tilua.gemm(s, c), want @ c)
        assert_allclose(tilua.gemm(c.T, s.T), c.T @ want.T)

    def test_a_transposed_operand_gets_a_transposed_gradient(self):
        s, b, grad = tilua.to_sparse(randn((32, 48)), self.LAYOUT).t(), randn((32, 4)), randn((48, 4))
        ds, _ = tilua.gemm_backward(grad, s, b)
        self.assertTrue(ds.transposed)
        assert_allclose(ds.to_dense()[0, 0], grad @ b.T * self.MASK.T)

    def test_a_layout_of_one_head_serves_several(self):
        s = tilua.gemm(np.ones((3, 32, 1)), np.ones((1, 48)), layout=self.LAYOUT)
        self.assertEqual((s.layout.heads, s.layout.strings(2)), (3, self.LAYOUT.strings()))
        assert_array_equal(tilua.softmax(s).to_dense()[0, 2], self.MASK / 32)

    def test_values_are_shared_and_vetted(self):
        values = np.zeros((4, 16, 16))
        for given in values, tilua.from_dlpack(values):
            s = tilua.sparse(given, self.LAYOUT)
            values += 1
            assert_array_equal(np.from_dlpack(s.to_dense())[0, 0], self.MASK * values.max())
        with self.assertRaisesRegex(ValueError, r"needs \(batch, 4, 16, 16\)"):
            tilua.sparse(values[1:], self.LAYOUT)
