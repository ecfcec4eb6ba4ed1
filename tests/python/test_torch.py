"""tilua.torch against PyTorch's own ops in float64. Each case is the two functions, and then their inputs."""

import copy
import gc
import math
import unittest
from functools import partial

import numpy as np

import tilua
from with_torch import DEVICE, DTYPE, assert_near, randn, torch, tt

F = torch.nn.functional
leaf = partial(randn, grad=True)

LAYOUT = tilua.layout.from_strings(["100", "110", "011"])
KEPT = torch.tensor([[c == "1" for c in row] for row in LAYOUT.strings()], device=DEVICE)
MASK = KEPT.repeat_interleave(16, 0).repeat_interleave(16, 1)
SLOPES = torch.tensor([0.5, 0.25], device=DEVICE).view(2, 1, 1)
ANGLES = randn(48, 8, dtype=torch.float32)
OFFSETS = torch.tensor([0, 16, 48], device=DEVICE, dtype=torch.int32)


def swiglu(x):
    return F.silu(x[..., ::2]) * x[..., 1::2]


def blocks_of(dense):
    return dense.unflatten(3, (3, 16)).unflatten(2, (3, 16)).transpose(3, 4)[:, :, KEPT].flatten(1, 2)


def dense_of(values):
    by_head = values.unflatten(1, (-1, LAYOUT.nnz))
    blocks = values.new_zeros(*by_head.shape[:2], 3, 3, 16, 16)
    blocks[:, :, KEPT] = by_head
    return blocks.transpose(3, 4).flatten(4).flatten(2, 3)


def attend(q, k, v, sinks=None, mask=None, score=lambda s: s, scale=None):
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = score(q @ k.mT * (scale or q.shape[-1] ** -0.5))
    scores = scores if mask is None else scores.masked_fill(~mask, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    return scores.softmax(-1)[..., : k.shape[2]] @ v


def heads(count=2):
    return leaf(2, count, 48, 32)


def rope(x, positions=slice(None)):
    a, b, cos, sin = x[..., :8], x[..., 8:16], ANGLES.cos()[positions], ANGLES.sin()[positions]
    return torch.cat([a * cos - b * sin, a * sin + b * cos, x[..., 16:]], -1)


def on_rows(attention):
    return lambda *qkv: attention(*(t.transpose(1, 2) for t in qkv))


def packed(q, k, v):
    sequence = torch.arange(48, device=DEVICE) >= 16
    return attend(*(t.transpose(0, 1)[None] for t in (q, k, v)), mask=sequence == sequence[:, None])[0].transpose(0, 1)


CAUSAL = torch.ones(48, 48, device=DEVICE).tril().bool()
CASES = {
    "linear": (tt.linear, F.linear, leaf(2, 5, 24), leaf(16, 24)),
    "linear_of_a_vector": (tt.linear, F.linear, leaf(24), leaf(16, 24), leaf(16)),
    "linear_with_everything": (
        lambda x, w, b, r: tt.linear(x, w, b, "gelu_tanh", residual=r),
        lambda x, w, b, r: F.gelu(F.linear(x, w, b), approximate="tanh") + r,
        *(leaf(2, 5, 24), leaf(16, 24, scale=0.2), leaf(16, dtype=torch.float32), leaf(5, 16)),
    ),
    "linear_with_a_gate_and_a_frozen_weight": (
        partial(tt.linear, activation="swiglu"),
        lambda x, w: swiglu(F.linear(x, w)),
        *(leaf(7, 24), randn(32, 24, scale=0.2)),
    ),
    "mlp": (
        lambda x, up, down: tt.mlp(x, up, down, residual=x),
        lambda x, up, down: F.linear(swiglu(F.linear(x, up)), down) + x,
        *(leaf(2, 5, 24), leaf(32, 24, scale=0.2), leaf(24, 16)),
    ),
    "softmax": (tt.softmax, partial(torch.softmax, dim=-1), leaf(3, 5, 40)),
    "softmax_with_a_mask": (
        partial(tt.softmax, scale=0.5, mask=MASK.int(), mask_mode="keep"),
        lambda x: (x / 2).masked_fill(~MASK, -math.inf).softmax(-1),
        leaf(2, 48, 48),
    ),
    "softmax_of_blocks": (
        partial(tt.softmax, layout=LAYOUT),
        lambda values: blocks_of(dense_of(values).masked_fill(~MASK, -math.inf).softmax(-1)),
        leaf(2, 10, 16, 16),
    ),
    "rmsnorm": (tt.rmsnorm, lambda x, w: F.rms_norm(x, (40,), w, 1e-6), leaf(3, 5, 40), leaf(40)),
    "rmsnorm_with_a_residual_and_no_weight": (
        lambda x, r: torch.mul(*tt.rmsnorm(x, None, 0.5, residual=r)),
        lambda x, r: F.rms_norm(x + r, (40,), eps=0.5) * (x + r),
        *(leaf(5, 40), leaf(5, 40, dtype=torch.float32)),
    ),
    "layernorm": (
        partial(tt.layernorm, eps=0.1),
        lambda x, w, b: F.layer_norm(x, (40,), w, b, 0.1),
        *(leaf(3, 5, 40), leaf(40), leaf(40, dtype=torch.float32)),
    ),
    "layernorm_with_only_a_bias": (
        lambda x, b: tt.layernorm(x, None, b),
        lambda x, b: F.layer_norm(x, (40,)) + b,
        *(leaf(5, 40), leaf(40)),
    ),
    "cross_entropy": (
        tt.cross_entropy,
        lambda logits, targets: F.cross_entropy(logits.mT, targets, reduction="none"),
        *(leaf(2, 3, 50), torch.tensor([[0, 49, -100], [7, 7, 1]], device=DEVICE)),
    ),
    "rope_by_rows": (on_rows(partial(tt.rope, cos=ANGLES.cos(), sin=ANGLES.sin())), on_rows(rope), leaf(2, 48, 3, 24)),
    "rope_at_positions": (
        partial(tt.rope, cos=ANGLES.cos(), sin=ANGLES.sin(), positions=OFFSETS[:2]),
        partial(rope, positions=[0, 16]),
        leaf(3, 2, 16),
    ),
    "sdd": (
        partial(tt.sparse_matmul, layout=LAYOUT, mode="sdd"),
        lambda a, b: blocks_of(a @ b),
        *(heads(), leaf(32, 48)),
    ),
    "dsd": (
        partial(tt.sparse_matmul, layout=LAYOUT, mode="dsd"),
        lambda a, b: dense_of(a) @ b,
        *(leaf(2, 10, 16, 16), heads()),
    ),
    "dds": (
        partial(tt.sparse_matmul, layout=LAYOUT, mode="dds"),
        lambda a, b: a @ dense_of(b[None])[0, 0],
        *(leaf(3, 8, 48), leaf(5, 16, 16)),
    ),
    "attention_with_grouped_heads_by_rows": (
        on_rows(partial(tt.attention, causal=True)),
        on_rows(partial(attend, mask=CAUSAL)),
        *(leaf(2, 48, 4, 32), leaf(2, 48, 2, 32), leaf(2, 48, 2, 16)),
    ),
    "attention_with_a_layout_and_sinks": (
        lambda q, k, v, sinks: tt.attention(q, k, v, layout=LAYOUT, sinks=sinks, scale=0.1),
        partial(attend, mask=MASK, scale=0.1),
        *(heads(), heads(), heads(), leaf(2)),
    ),
    "attention_with_a_score_and_a_window": (
        lambda *qkv: tt.attention(*qkv, score=tilua.chain().mul(SLOPES).tanh().mul(3), window=(math.inf, 0)),
        partial(attend, mask=CAUSAL, score=lambda s: 3 * (s * SLOPES).tanh()),
        *(heads(), heads(), heads()),
    ),
    "attention_of_packed_sequences": (
        partial(tt.attention, q_offsets=OFFSETS),
        packed,
        *(leaf(48, 2, 32) for _ in "qkv"),
    ),
}


def with_gradients(fn, inputs, dy):
    y = fn(*inputs)
    return y, *torch.autograd.grad(y, [t for t in inputs if t.requires_grad], dy.to(y.dtype))


def assert_agree(ours, theirs, inputs, make_dy=randn):
    exact = [t.detach().double().requires_grad_(t.requires_grad) if t.is_floating_point() else t for t in inputs]
    dy = make_dy(*theirs(*exact).shape)
    for got, want in zip(with_gradients(ours, inputs, dy), with_gradients(theirs, exact, dy), strict=True):
        assert_near(got, want)


class Calls(torch.utils._python_dispatch.TorchDispatchMode):
    """Notes each call of a custom op of ours."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "tilua":
            self.seen.append((op, args))
        return op(*args, **kwargs or {})


class EveryCase(unittest.TestCase):
    def for_each(self, check):
        for name, (ours, theirs, *inputs) in CASES.items():
            with self.subTest(name):
                check(ours, theirs, inputs)

    def test_results_and_gradients(self):
        self.for_each(assert_agree)

    def test_a_gradient_whose_strides_are_zero(self):
        def check(ours, theirs, inputs):
            y = ours(*inputs)
            wanted, ones = [t for t in inputs if t.requires_grad], y.new_ones(()).expand(y.shape)
            got = torch.autograd.grad(y, wanted, ones, retain_graph=True)
            torch.testing.assert_close(got, torch.autograd.grad(y, wanted, ones.clone()), rtol=0.02, atol=0.02)

        self.for_each(check)

    def test_without_gradients(self):
        with torch.inference_mode():
            self.for_each(lambda ours, theirs, inputs: assert_near(ours(*inputs), theirs(*map(exactly, inputs))))

    def test_compiled_as_one_graph(self):
        def check(ours, theirs, inputs):
            torch.compiler.reset()
            assert_agree(torch.compile(ours, fullgraph=True, backend="aot_eager"), theirs, inputs)

        self.for_each(check)

    def test_opcheck_of_every_op_forward_and_backward(self):
        def check(ours, theirs, inputs):
            with Calls() as forward:
                y = ours(*inputs)
            with Calls() as backward:
                torch.autograd.grad(y, [t for t in inputs if t.requires_grad], torch.randn_like(y))
            for op, args in forward.seen:
                torch.library.opcheck(op, torch.utils._pytree.tree_map_only(torch.Tensor, as_leaf, args))
            for op, args in backward.seen[:1]:
                torch.library.opcheck(op, torch.utils._pytree.tree_map_only(torch.Tensor, torch.detach, args))
            self.assertTrue(forward.seen and backward.seen)

        self.for_each(check)

    def test_the_engines_check_sees_both_passes(self):
        def check(ours, theirs, inputs):
            forward = tilua.assert_check(lambda: ours(*inputs))
            both = tilua.assert_check(
                lambda: with_gradients(ours, inputs, torch.randn_like(theirs(*map(exactly, inputs))))
            )
            self.assertGreater(both["elements"], forward["elements"])

        self.for_each(check)


def exactly(t):
    return t.double() if t.is_floating_point() else t


def as_leaf(t):
    return t.detach().requires_grad_(t.requires_grad)


class Particulars(unittest.TestCase):
    def test_a_layout_lasts_until_the_backward_pass(self):
        q = heads()
        out = tt.attention(q, q, q, layout=tilua.layout.from_strings(["101", "011", "001"]))
        gc.collect()
        out.sum().backward()
        self.assertTrue(q.grad.isfinite().all())

    def test_a_compiled_module_follows_its_layout_and_its_sizes(self):
        class Attention(torch.nn.Module):
            layout = None

            def forward(self, q, left):
                return tt.attention(q, q, q, layout=self.layout, window=(left, 0), scale=1 / q.shape[-1])

        module = Attention()
        compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
        for batch, width, module.layout in (2, 32, LAYOUT), (3, 16, LAYOUT.t()), (4, 64, tilua.layout.dense(seq=48)):
            q = randn(batch, 2, 48, width)
            torch.testing.assert_close(compiled(q, 10 * batch), copy.deepcopy(module)(q, 10 * batch))

    def test_attention_keeps_the_order_of_qs_axes(self):
        q = randn(2, 48, 4, 32).transpose(1, 2)
        self.assertEqual(tt.attention(q, q, q).stride(), q.stride())

    def test_mistakes(self):
        q = heads()
        with self.assertRaisesRegex(TypeError, 'unknown option "casual"; did you mean "causal"'):
            tt.attention(q, q, q, casual=True)
        with self.assertRaisesRegex(ValueError, "requires a gradient"):
            tt.attention(q, q, q, score=tilua.chain().add(leaf(48)))
        with self.assertRaisesRegex(ValueError, "ambiguous"):
            tt.linear(q, randn(8, 32), activation="gelu")
        with self.assertRaisesRegex(ValueError, "it can be"):
            tt.sparse_matmul(q, q, LAYOUT, "ssd")


class Fp8(unittest.TestCase):
    def test_a_scaled_product_of_pytorchs_fp8(self):
        x, w = randn(8, 256), randn(16, 256)
        (a, a_scale), (b, b_scale) = tilua.quantize(x, per=(1, 128)), tilua.quantize(w, dtype=torch.float8_e5m2)
        self.assertEqual((a.dtype, b.dtype), (torch.float8_e4m3fn, torch.float8_e5m2))
        left = a.double() * a_scale.repeat_interleave(128, 1)
        assert_near(tilua.dequantize(a, a_scale, dtype=DTYPE), left)
        y = tilua.gemm(a, b.T, a_scale=a_scale, b_scale=b_scale, dtype=torch.float32)
        torch.testing.assert_close(y.double(), left @ (b.double() * b_scale).T, rtol=0, atol=0.2)

    def test_a_chain_quantizes(self):
        x = torch.full((2, 4), 7.0, device=DEVICE)
        q, scale = tilua.apply(x, tilua.chain().quantize(power_of_two=True))
        self.assertEqual((q.float().tolist(), scale.tolist()), ([[448] * 4] * 2, [[1 / 64]] * 2))
        a = torch.ones(2, 8, dtype=DTYPE, device=DEVICE)
        chain = tilua.chain().quantize(dtype="e5m2", power_of_two=True)
        q, scale = tilua.gemm(a, a.T, precision="tf32", epilogue=chain)
        self.assertEqual((q.dtype, (q.float() * scale).tolist()), (torch.float8_e5m2, [[8, 8]] * 2))


class Habits(unittest.TestCase):
    def test_sums_of_f64_are_what_the_fakes_say(self):
        x, weight = torch.ones(2, 4, dtype=torch.float64), torch.ones(4, dtype=torch.float64)
        q = x[None, None]
        calls = Calls()
        with calls:
            tt.cross_entropy(x.requires_grad_(), torch.arange(2)).sum().backward()
            tt.rmsnorm(x, weight.requires_grad_()).sum().backward()
            tt.attention(q.detach().requires_grad_(), q.detach(), q.detach(), sinks=weight[:1]).sum().backward()
        for op, args in calls.seen:
            args = torch.utils._pytree.tree_map_only(torch.Tensor, torch.detach, args)
            torch.library.opcheck(op, args, test_utils="test_faketensor")
        self.assertEqual(len(calls.seen), 6)

    def test_a_mask_may_be_boolean(self):
        mask = torch.ones(2, 2, device=DEVICE).tril().bool()
        y = tt.softmax(torch.zeros(2, 2, device=DEVICE), mask=mask, mask_mode="keep")
        self.assertEqual(y.tolist(), [[1, 0], [0.5, 0.5]])

    def test_a_negated_view_is_refused(self):
        x = torch.ones(2, 2)
        with self.assertRaisesRegex(TypeError, "gemm: a cannot be read: it is a negated view"):
            tilua.gemm(torch.complex(x, x).conj().imag, x)

    def test_a_bias_may_be_a_row(self):
        bias = torch.zeros(1, 8, dtype=DTYPE, device=DEVICE, requires_grad=True)
        tt.linear(randn(3, 8), randn(8, 8), bias).sum().backward()
        self.assertEqual(bias.grad.tolist(), [[3] * 8])

    def test_options_may_be_numpys_or_ranges(self):
        q = randn(2, 1, 8)
        assert_near(tt.attention(q, q, q, q_offsets=range(3), scale=np.float32(2)), q.double())
        with self.assertRaisesRegex(TypeError, "softmax: in tilua.torch an option cannot be a set"):
            tt.softmax(q, scale=set())


class PlainOps(unittest.TestCase):
    def test_a_result_is_an_ordinary_tensor(self):
        x = torch.nn.Parameter(randn(8, 8))
        y = tilua.gemm(x, x.T, dtype=torch.float32)
        self.assertEqual((type(y), y.dtype, y.device, y.requires_grad), (torch.Tensor, torch.float32, x.device, False))
        assert_near(y, x.double() @ x.double().T)
        self.assertEqual(y.resize_(100).shape, (100,))

    def test_autograd_learns_of_a_write(self):
        x = leaf(8, 8)
        y = x.exp()
        tilua.gemm(x, x, out=y)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            y.sum().backward()

    def test_a_chain_follows_a_parameter_that_has_moved(self):
        bias = torch.nn.Parameter(randn(8))
        chain = tilua.chain().bias(bias)
        bias.data = torch.ones(8, device=DEVICE)
        self.assertTrue((tilua.apply(torch.zeros(2, 8, device=DEVICE, dtype=DTYPE), chain) == 1).all())

    def test_a_tensor_of_no_library_goes_both_ways(self):
        x = leaf(8, 16)
        imported = tilua.from_dlpack(x)
        assert_near(torch.from_dlpack(tilua.gemm(imported, x.T)), tilua.gemm(x, imported.T))

    def test_tensors_without_plain_memory_are_refused(self):
        for x in torch.zeros(2, device="meta"), torch.zeros(2).to_sparse(), torch.zeros(2, dtype=torch.bool):
            with self.assertRaisesRegex(TypeError, "softmax: x cannot be read"):
                tilua.softmax(x)
