# The ops: each starts a request, hands its arguments over, and has it served. tilua/_ops.py gives them their
# signatures. The engine's structs of options are opaque here, and named only for Lua.

cdef extern from "ops/request.h":
    ctypedef const tl_tensor* operand "const tl_tensor*"
    ctypedef const void* options "const void*"

    int tl_request_gemm(tl_request*, operand, operand, options)
    int tl_request_gemm_symmetric(tl_request*, operand, operand, options)
    int tl_request_gemm_backward(tl_request*, operand, operand, operand, options)
    int tl_request_apply(tl_request*, operand, const tl_chain*, options)
    int tl_request_softmax(tl_request*, operand, options)
    int tl_request_softmax_backward(tl_request*, operand, operand, options)
    int tl_request_attention(tl_request*, operand, operand, operand, options)
    int tl_request_attention_backward(tl_request*, operand, operand, operand, operand, operand, operand, options)
    int tl_request_rmsnorm(tl_request*, operand, options)
    int tl_request_layernorm(tl_request*, operand, options)
    int tl_request_rmsnorm_backward(tl_request*, operand, operand, options)
    int tl_request_layernorm_backward(tl_request*, operand, operand, options)
    int tl_request_cross_entropy(tl_request*, operand, const tl_positions*, options)
    int tl_request_cross_entropy_backward(tl_request*, const tl_value*, operand, const tl_positions*, operand, options)
    int tl_request_topk(tl_request*, operand, int64_t, options)
    int tl_request_route(tl_request*, const tl_positions*, int64_t, options)
    int tl_request_take(tl_request*, operand, const tl_positions*, options)
    int tl_request_rope(tl_request*, operand, operand, operand, options)
    int tl_request_quantize(tl_request*, operand, options)
    int tl_request_dequantize(tl_request*, operand, operand, options)
    int tl_request_to_sparse(tl_request*, operand, tl_layout*)
    int tl_request_to_dense(tl_request*, operand)
    int tl_request_copy(tl_request*, operand, operand)
    int tl_request_index_copy(tl_request*, operand, const tl_positions*, operand)
    int tl_request_index_add(tl_request*, operand, const tl_positions*, operand)


def gemm(a, b, dict o):
    r = Request("gemm")
    return r.serve(tl_request_gemm(r.c, r.operand("a", a), r.operand("b", b), r.options("tl_gemm_options", o)))


def gemm_symmetric(a, b, dict o):
    r = Request("gemm_symmetric")
    return r.serve(tl_request_gemm_symmetric(
        r.c, r.operand("a", a), r.optional("b", b), r.options("tl_symmetric_options", o)))


def gemm_backward(grad, a, b, dict o):
    r = Request("gemm_backward")
    return r.serve(tl_request_gemm_backward(
        r.c, r.operand("grad", grad), r.operand("a", a), r.operand("b", b), r.options("tl_gemm_backward_options", o)))


def apply(x, chain, dict o):
    r = Request("apply")
    return r.serve(tl_request_apply(
        r.c, r.operand("x", x), r.chain("the chain", chain), r.options("tl_apply_options", o)))


def softmax(x, dict o):
    r = Request("softmax")
    return r.serve(tl_request_softmax(r.c, r.operand("x", x), r.options("tl_softmax_options", o)))


def softmax_backward(dy, y, dict o):
    r = Request("softmax_backward")
    return r.serve(tl_request_softmax_backward(
        r.c, r.operand("dy", dy), r.operand("y", y), r.options("tl_softmax_backward_options", o)))


def attention(q, k, v, dict o):
    r = Request("attention")
    return r.serve(tl_request_attention(
        r.c, r.operand("q", q), r.operand("k", k), r.operand("v", v), r.options("tl_attention_options", o)))


def attention_backward(dout, q, k, v, out, lse, dict o):
    r = Request("attention_backward")
    return r.serve(tl_request_attention_backward(
        r.c, r.operand("dout", dout), r.operand("q", q), r.operand("k", k), r.operand("v", v), r.operand("out", out),
        r.operand("lse", lse), r.options("tl_attention_options", o)))


def rmsnorm(x, dict o):
    r = Request("rmsnorm")
    return r.serve(tl_request_rmsnorm(r.c, r.operand("x", x), r.options("tl_norm_options", o)))


def layernorm(x, dict o):
    r = Request("layernorm")
    return r.serve(tl_request_layernorm(r.c, r.operand("x", x), r.options("tl_norm_options", o)))


def rmsnorm_backward(dy, x, dict o):
    r = Request("rmsnorm_backward")
    return r.serve(tl_request_rmsnorm_backward(
        r.c, r.operand("dy", dy), r.operand("x", x), r.options("tl_norm_options", o)))


def layernorm_backward(dy, x, dict o):
    r = Request("layernorm_backward")
    return r.serve(tl_request_layernorm_backward(
        r.c, r.operand("dy", dy), r.operand("x", x), r.options("tl_norm_options", o)))


def cross_entropy(logits, targets, dict o):
    r = Request("cross_entropy")
    return r.serve(tl_request_cross_entropy(
        r.c, r.operand("logits", logits), r.positions("targets", targets), r.options("tl_cross_entropy_options", o)))


def cross_entropy_backward(dloss, logits, targets, lse, dict o):
    r = Request("cross_entropy_backward")
    cdef tl_value factor = value_of(r, "dloss", dloss)
    return r.serve(tl_request_cross_entropy_backward(
        r.c, &factor, r.operand("logits", logits), r.positions("targets", targets), r.operand("lse", lse),
        r.options("tl_cross_entropy_options", o)))


def topk(x, k, dict o):
    r = Request("topk")
    return r.serve(tl_request_topk(r.c, r.operand("x", x), r.whole("k", k), r.options("tl_routing_options", o)))


def route(experts, count, dict o):
    r = Request("route")
    r.expect_array("experts", experts, "dense")  # the results are of its kind
    return r.serve(tl_request_route(
        r.c, r.positions("experts", experts), r.whole("count", count), r.options("tl_routing_options", o)))


def take(x, positions, dict o):
    r = Request("take")
    return r.serve(tl_request_take(
        r.c, r.operand("x", x), r.positions("positions", positions), r.options("tl_take_options", o)))


def rope(x, cos, sin, dict o):
    r = Request("rope")
    return r.serve(tl_request_rope(
        r.c, r.operand("x", x), r.operand("cos", cos), r.operand("sin", sin), r.options("tl_rope_options", o)))


def quantize(x, dict o):
    r = Request("quantize")
    return r.serve(tl_request_quantize(r.c, r.operand("x", x), r.options("tl_quantize_options", o)))


def dequantize(q, scale, dict o):
    r = Request("dequantize")
    return r.serve(tl_request_dequantize(
        r.c, r.operand("q", q), r.operand("scale", scale), r.options("tl_dequantize_options", o)))


def to_sparse(dense, layout):
    r = Request("to_sparse")
    return r.serve(tl_request_to_sparse(r.c, r.operand("dense", dense), r.layout("the layout", layout)))


def to_dense(sparse):
    r = Request("to_dense")
    return r.serve(tl_request_to_dense(r.c, r.operand("self", sparse)))


def copy(out, src):
    r = Request("copy")
    r.serve(tl_request_copy(r.c, r.operand("out", out, True), r.operand("src", src)))


def index_copy(out, positions, src):
    r = Request("index_copy")
    r.serve(tl_request_index_copy(
        r.c, r.operand("out", out, True), r.positions("positions", positions), r.operand("src", src)))


def index_add(out, positions, src):
    r = Request("index_add")
    r.serve(tl_request_index_add(
        r.c, r.operand("out", out, True), r.positions("positions", positions), r.operand("src", src)))
