import concurrent.futures
import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tilua
from support import PROGRAM, needs_program, run
from tilua import _engine, _options

randn = np.random.default_rng(0).standard_normal


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class Products(unittest.TestCase):
    def test_a_chain_gives_its_last_value_and_then_what_it_kept(self):
        x, w, b = randn((5, 8)), randn((6, 8)), randn(6)
        y, pre = tilua.gemm(x, w.T, epilogue=tilua.chain().mul(0.5).bias(b).keep(np.float32).swiglu().clamp(-1, 1))
        want = 0.5 * x @ w.T + b
        assert_allclose(pre, want.astype(np.float32), strict=True)
        assert_allclose(y, (want[:, ::2] / (1 + np.exp(-want[:, ::2])) * want[:, 1::2]).clip(-1, 1))

    def test_destinations_are_returned_as_they_were_given(self):
        a, out, kept = randn((3, 3)), np.ones((3, 3)), np.empty((3, 3))
        results = tilua.gemm(a, a, epilogue=tilua.chain().keep(kept), out=out, accumulate=True)
        self.assertEqual([id(result) for result in results], [id(out), id(kept)])
        assert_allclose(out, a @ a + 1)
        assert_allclose(kept, a @ a)

    def test_dact_and_positions_and_weights(self):
        x, pre = randn((3, 4)), randn((3, 4))
        chain = tilua.chain().add(tilua.position(-1), np.array([2.0])).dact("relu", pre)
        dpre, post = tilua.apply(x, chain)
        assert_allclose(dpre, (x + 2 * np.arange(4)) * (pre > 0))
        assert_allclose(post, pre.clip(0))
        self.assertEqual(str(chain), "chain: add(position(-1), f64 (1)) -> dact(relu, f64 (3, 4))")

    def test_every_activation_and_gate_has_a_method(self):
        for name in _engine.ACTIVATIONS[1:] + _engine.GATES:
            self.assertEqual(str(getattr(tilua.chain(), name)()), f"chain: {name}")

    def test_positions_as_lists_and_as_arrays(self):
        x, w, gather = randn((4, 3)), randn((2, 3, 5)), [3, 0, 0, 2, 1]
        want = np.concatenate([x[gather[:2]] @ w[0], x[gather[2:]] @ w[1]])
        for kind in list, tuple, np.array, lambda values: list(np.array(values)), lambda v: np.repeat(v, 2)[::2]:
            assert_allclose(tilua.gemm(x, w, m_offsets=kind([0, 2, 5]), gather=kind(gather)), want)

    def test_gradients_that_are_views_of_what_was_made(self):
        grad, a, b = randn((2, 3, 5)), randn((2, 3, 4)), randn((1, 4, 5))
        da, db = tilua.gemm_backward(grad, a, b)
        assert_allclose(da, grad @ b.mT)
        assert_allclose(db, (a.mT @ grad).sum(0, keepdims=True))

    def test_symmetric_and_empty_products(self):
        a = randn((4, 3))
        assert_allclose(tilua.gemm_symmetric(a), a @ a.T)
        assert_array_equal(tilua.gemm(np.ones((2, 0)), np.ones((0, 3))), np.zeros((2, 3)), strict=True)
        self.assertEqual(tilua.gemm(np.ones((0, 2)), np.ones((2, 3))).shape, (0, 3))

    def test_index_add(self):
        assert_array_equal(tilua.index_add(np.zeros((3, 1)), [2, 0, 2], np.ones((3, 1))), [[1], [0], [2]])

    def test_threads_share_the_engine(self):
        def work(size):
            a = np.ones((size, size))
            return {tilua.gemm(a, a, epilogue=tilua.chain().mul(2), dtype="f32")[0, 0] for _ in range(200)}

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(work, range(1, 9))), [{2 * size} for size in range(1, 9)])


class Rows(unittest.TestCase):
    def test_softmax_and_its_gradient(self):
        x, dy = randn((3, 3)), randn((3, 3))
        y = tilua.softmax(x, scale=2, causal=True, mask=None)
        assert_allclose(y, softmax(np.where(np.tri(3), 2 * x, -np.inf)))
        assert_allclose(tilua.softmax_backward(dy, y), y * (dy - (dy * y).sum(-1, keepdims=True)), atol=1e-15)

    def test_the_norms_return_what_their_options_call_for(self):
        x, r, w = randn((3, 8)), randn((3, 8)), randn(8)
        y, s = tilua.rmsnorm(x, weight=w, residual=r, eps=0)
        assert_allclose((y, s), ((x + r) / np.sqrt(((x + r) ** 2).mean(-1, keepdims=True)) * w, x + r))
        assert_allclose(tilua.layernorm(x, eps=0).std(-1), 1)
        self.assertEqual(tilua.rmsnorm_backward(r, x).shape, x.shape)
        assert_allclose(tilua.layernorm_backward(r, x, weight=w, bias=w)[2], r.sum(0))

    def test_cross_entropy_and_its_gradient_in_place(self):
        logits, targets = np.zeros((2, 4)), np.array([3, 9])
        loss, lse = tilua.cross_entropy(logits, targets, ignore=9)
        assert_allclose(loss, [np.log(4), 0])
        tilua.cross_entropy_backward(4, logits, targets, lse, ignore=9, out=logits)
        assert_allclose(logits, [[1, 1, 1, -3], [0, 0, 0, 0]])

    def test_a_mixture_of_experts_routes_and_combines(self):
        x, w, logits = randn((6, 4)), randn((3, 4, 5)), randn((6, 3))
        weights, experts = tilua.topk(logits, np.int64(2))
        assert_array_equal(experts, np.argsort(-logits)[:, :2].astype(np.int32), strict=True)
        offsets, gather, slots = tilua.route(experts, 3)
        y = tilua.take(tilua.gemm(x, w, m_offsets=offsets, gather=gather), slots, weights=weights)
        assert_allclose(y, np.einsum("tk,ti,tkij->tj", weights, x, w[experts]))

    def test_index_copy_and_rope(self):
        x = tilua.index_copy(np.zeros((2, 2)), [1, 1], np.array([[9.0, 9], [1, 2]]))
        assert_array_equal(tilua.rope(x, np.zeros((1, 1)), np.ones((1, 1)), positions=[0, 0]), [[0, 0], [-2, 1]])

    def test_a_chain_reduces_and_drops(self):
        chain = tilua.chain().sum(-1).max(-2).sum_squares(-1).mul(0).logsumexp(-1).drop()
        results = tilua.gemm(np.array([[1.0, 2], [3, -4]]), np.eye(2), epilogue=chain)
        assert_allclose(results, [[3, -1], [3, 2], [5, 25], [np.log(2)] * 2], rtol=1e-6)

    def test_the_engines_warning_is_pythons(self):
        with self.assertWarnsRegex(UserWarning, "mask_mode") as caught:
            tilua.softmax(np.zeros(2), mask=np.ones(2, np.int32))
        self.assertEqual(caught.filename, __file__)

    def test_attention_where_some_queries_see_nothing(self):
        q, k, v = np.zeros((1, 1, 4, 8)), np.zeros((1, 1, 2, 8)), np.array([1.0, 3.0]).reshape(1, 1, 2, 1)
        out, lse = tilua.attention(q, k, v, causal=True, window=(np.inf, 0))
        assert_array_equal(out.ravel(), [0, 0, 1, 2])
        assert_allclose(lse.ravel(), [-np.inf, -np.inf, 0, np.log(2)])
        *_, dv = tilua.attention_backward(np.ones_like(out), q, k, v, out, lse, causal=True)
        assert_allclose(dv.ravel(), [1.5, 0.5])


class Mistakes(unittest.TestCase):
    X = np.ones((2, 3), np.float32)
    CASES = (
        (ValueError, "T.gemm(x, x)", lambda x: tilua.gemm(x, x)),
        (TypeError, "T.gemm(x, 1)", lambda x: tilua.gemm(x, 1)),
        (TypeError, "T.gemm(x, x:t(), { epilog = 1 })", lambda x: tilua.gemm(x, x.T, epilog=1)),
        (TypeError, "T.gemm(x, x:t(), { epilogue = 'relu' })", lambda x: tilua.gemm(x, x.T, epilogue="relu")),
        (TypeError, "T.gemm(x, x:t(), { accumulate = 1 })", lambda x: tilua.gemm(x, x.T, accumulate=1)),
        (TypeError, "T.gemm(x, x:t(), { layout = {} })", lambda x: tilua.gemm(x, x.T, layout=[])),
        (ValueError, "T.gemm(x, x:t(), { dtype = 'f33' })", lambda x: tilua.gemm(x, x.T, dtype="f33")),
        (TypeError, "T.gemm(x, x:t(), { config = { tile = 1 } })", lambda x: tilua.gemm(x, x.T, config={"tile": 1})),
        (ValueError, "T.gemm(x, x:t(), { gather = { 2 } })", lambda x: tilua.gemm(x, x.T, gather=np.array([2]))),
        (ValueError, "T.gemm(x, x:t(), { gather = { 0.5 } })", lambda x: tilua.gemm(x, x.T, gather=[0.5])),
        (TypeError, "T.softmax(x, { scale = 'a' })", lambda x: tilua.softmax(x, scale="a")),
        (ValueError, "T.topk(x, 1.5)", lambda x: tilua.topk(x, 1.5)),
        (ValueError, "T.chain():act 'gelu'", lambda x: tilua.chain().act("gelu")),
        (TypeError, "T.position 'a'", lambda x: tilua.position("a")),
        (ValueError, "T.chain():clamp(1, 0)", lambda x: tilua.chain().clamp(1, 0)),
        (ValueError, "T.layout.longformer { seq = 17 }", lambda x: tilua.layout.longformer(seq=17)),
        (TypeError, "T.layout.dense { seq = 16, head = 1 }", lambda x: tilua.layout.dense(seq=16, head=1)),
        (TypeError, "T.check(1)", lambda x: tilua.check(1)),
        (ValueError, "T.bench(print, { cache = 'warm' })", lambda x: tilua.bench(print, cache="warm")),
    )

    @needs_program
    def test_each_has_luas_message(self):
        script = "local T = require 'tilua' local x = T.ones({ 2, 3 }, 'f32')\n" + "\n".join(
            f"print((select(2, pcall(function() {lua} end)):gsub('^.-:%d+: ', '')))" for _, lua, _ in self.CASES
        )
        messages = run(PROGRAM, "run", "--device", "cpu", "/dev/stdin", input=script).splitlines()
        for (kind, lua, python), message in zip(self.CASES, messages, strict=True):
            with self.subTest(lua):
                with self.assertRaises(kind) as caught:
                    python(self.X)
                self.assertEqual(str(caught.exception), message)

    def test_a_remembered_option_does_not_vouch_for_an_equal_one(self):
        tilua.softmax(self.X, causal=True)
        with self.assertRaisesRegex(TypeError, "causal must be a boolean, got 1"):
            tilua.softmax(self.X, causal=1)

    def test_positions_must_be_integers(self):
        with self.assertRaisesRegex(ValueError, r"gather must be i32 or i64 with one axis, got f64 \(1\)"):
            tilua.gemm(self.X, self.X.T, gather=np.zeros(1))

    def test_positions_must_be_a_list_or_a_tensor(self):
        with self.assertRaisesRegex((TypeError, ValueError), "take: positions must be a list or a tensor, got 3"):
            tilua.take(self.X, 3)
        with self.assertRaisesRegex(ValueError, "take: position 0 of positions is"):
            tilua.take(self.X, [2**70])

    def test_an_object_of_pythons_goes_by_its_type(self):
        with self.assertRaisesRegex(TypeError, "gemm: a must be a tensor, got a set"):
            tilua.gemm(set(), self.X)

    def test_the_annotations_name_the_options_that_lua_takes(self):
        annotated = {name: kind for name, kind in vars(_options).items() if name.endswith("Options")}
        for name, kind in annotated.items():
            op = "".join("_" + c.lower() if c.isupper() else c for c in name.removesuffix("Options"))[1:]
            self.assertEqual(set(kind.__annotations__), set(_engine.lua["option_names"](op)), op)
        self.assertIn("GemmOptions", annotated)
