import gc
import sys
import unittest

import numpy as np

import tilua
from producer import Producer, deletions, lent
from support import run_python


def read(x):
    return tilua.copy(np.empty(x.shape), x)


class Imports(unittest.TestCase):
    def setUp(self):
        self.memory = np.arange(16, dtype=np.float32)
        deletions.clear()

    def test_a_byte_offset_and_absent_strides_in_either_version(self):
        for major in 0, 1:
            x = tilua.from_dlpack(Producer(self.memory, (2, 3), byte_offset=12, major=major))
            self.assertEqual((x.shape, x.strides, x.dtype, x.device), ((2, 3), (3, 1), "f32", "cpu"))
            np.testing.assert_array_equal(read(x), [[3, 4, 5], [6, 7, 8]])

    def test_strides_of_zero(self):
        ones = Producer(self.memory, (2, 4), (0, 0), byte_offset=4)
        da, db = tilua.gemm_backward(ones, np.ones((2, 3), np.float32), np.ones((3, 4), np.float32))
        np.testing.assert_array_equal(read(da), np.full((2, 3), 4))
        np.testing.assert_array_equal(read(db), np.full((3, 4), 2))

    def test_a_view_outlives_its_import_and_the_producer(self):
        view = tilua.from_dlpack(Producer(np.arange(6.0), (2, 3))).T
        gc.collect()
        self.assertEqual(deletions, [])
        np.testing.assert_array_equal(read(view), [[0, 3], [1, 4], [2, 5]])
        exported = np.from_dlpack(view)
        del view
        self.assertEqual((deletions, exported[2, 1]), ([], 5))
        del exported
        self.assertEqual(len(deletions), 1)

    def test_an_op_deletes_each_import_once_whether_or_not_it_fails(self):
        x = Producer(self.memory, (2, 3))
        tilua.softmax(x)
        with self.assertRaisesRegex(ValueError, "b must have 3 rows"):
            tilua.gemm(x, x)
        self.assertEqual((len(deletions), lent), (3, {}))

    def test_another_major_version_is_only_deleted(self):
        with self.assertRaisesRegex(TypeError, "softmax: x cannot be read: it is in DLPack 2"):
            tilua.softmax(Producer(self.memory, (16,), major=2))
        self.assertEqual(len(deletions), 1)

    def test_what_the_engine_has_no_word_for_is_refused(self):
        for x, why in (
            (np.zeros(4, bool), "its dtype is none of bf16"),
            (np.zeros((1,) * 9), "it has 9 axes"),
            (Producer(self.memory, (16,), device=7), "neither the CPU nor a CUDA GPU"),
        ):
            with self.assertRaisesRegex(TypeError, why):
                tilua.softmax(x)

    def test_negative_strides_and_misaligned_elements_are_read_but_not_written(self):
        x = np.arange(12.0).reshape(3, 4)
        misaligned = np.zeros(97, np.uint8)[1:].view(np.float64).reshape(3, 4)
        misaligned[:] = x
        for awkward in x[::-1, ::-2], misaligned:
            np.testing.assert_array_equal(read(awkward), awkward)
            with self.assertRaisesRegex(ValueError, "negative|aligned"):
                tilua.copy(awkward, np.zeros(1))

    def test_a_read_only_array_is_read_but_not_written(self):
        x = np.broadcast_to(np.float32(2), (2, 2))
        np.testing.assert_array_equal(tilua.gemm(x, x), np.full((2, 2), 8))
        self.assertFalse(np.from_dlpack(tilua.from_dlpack(x)).flags.writeable)
        with self.assertRaisesRegex(ValueError, "gemm: out is read-only"):
            tilua.gemm(x, x, out=x)


class Results(unittest.TestCase):
    def test_a_result_is_of_the_first_operands_kind(self):
        x = np.eye(2, dtype=np.float32)
        self.assertIsInstance(tilua.gemm(x, tilua.from_dlpack(x)), np.ndarray)
        self.assertIsInstance(tilua.gemm(tilua.from_dlpack(x), x), tilua.Tensor)

    def test_a_library_that_can_import_gets_its_own_arrays(self):
        class WithNamespace(Producer):
            def __array_namespace__(self):
                return np

        np.testing.assert_array_equal(tilua.softmax(WithNamespace(np.zeros(2), (2,))), [0.5, 0.5], strict=True)

    def test_a_dtype_that_numpy_lacks_comes_as_a_tensor(self):
        y = tilua.gemm(np.array([[257.0]]), np.ones((1, 1)), dtype="bf16")
        self.assertEqual((y.dtype, read(y).item()), ("bf16", 256))

    def test_an_op_or_an_unused_capsule_keeps_nothing(self):
        x = np.ones((2, 2))
        before = sys.getrefcount(x)
        tilua.gemm(x, x, epilogue=tilua.chain().add(x), out=np.empty((2, 2)))
        tilua.from_dlpack(x).__dlpack__()
        tilua.from_dlpack(x).__dlpack__(max_version=(1, 0))
        self.assertEqual(sys.getrefcount(x), before)

    def test_importing_loads_no_array_library(self):
        loaded = run_python("-c", "import sys, tilua; print({'torch', 'numpy'} & set(sys.modules))")
        self.assertEqual(loaded, "set()\n")

    @unittest.skipUnless(tilua.build.endswith(".cpu"), "needs a build without kernels")
    def test_a_build_without_kernels_says_so(self):
        with self.assertRaisesRegex(RuntimeError, "GPU 0 cannot be used: this build has no kernels"):
            tilua.softmax(Producer(np.zeros(2), (2,), device=2))
