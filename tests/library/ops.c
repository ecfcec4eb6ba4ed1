// Every op, against values that were worked out by hand.
#include <math.h>

#include "fixture.h"

static tl_tensor* as_bf16(const tl_tensor* t) {
  CHECK(tl_clone(context, t, "bf16", &results) == 0 && results.at[0].dtype == TL_BF16);
  return result(0);
}

TEST("gemm, with a chain that keeps a value") {
  start();
  const tl_tensor *a = as_bf16(MATRIX(2, 3, 1, 2, 3, 4, 5, 6)), *b = as_bf16(MATRIX(3, 2, 1, 0, 0, 1, 1, 1));
  tl_chain chain = {0};
  CHECK(tl_chain_bias(&chain, VECTOR(1, -10)) == 0 && tl_chain_keep(&chain, NULL, "f32") == 0);
  CHECK(tl_chain_act(&chain, "relu") == 0 && tl_chain_mul(&chain, &(tl_value){.number = 2}) == 0);
  CHECK(tl_gemm(context, a, b, &(tl_gemm_options){.epilogue = &chain}, &results) == 0 && results.count == 2);
  CHECK(results.at[0].dtype == TL_BF16 && results.at[1].dtype == TL_F32);
  CHECK(HOLDS(result(0), 10, 0, 22, 2) && HOLDS(result(1), 5, -5, 11, 1));
}

TEST("gemm into a tensor, with groups and a gather") {
  start();
  tl_positions *offsets = POSITIONS(0, 1, 3), *gather = POSITIONS(1, 1, 0);
  const tl_tensor *a = MATRIX(2, 2, 1, 2, 3, 4), *b = filled(LIST(int64_t, 2, 2, 1), LIST(float, 1, 1, 10, 0));
  const tl_gemm_options o = {.out = MATRIX(3, 1, 100), .m_offsets = offsets, .gather = gather, .accumulate = true};
  CHECK(tl_gemm(context, a, b, &o, NULL) == 0);
  tl_positions_destroy(offsets), tl_positions_destroy(gather);
  CHECK(HOLDS(o.out, 107, 130, 110));
}

TEST("gemm_symmetric and gemm_backward") {
  start();
  const tl_tensor *a = MATRIX(2, 2, 1, 2, 3, 4), *b = MATRIX(2, 1, 5, 6);
  CHECK(tl_gemm_symmetric(context, a, NULL, NULL, &results) == 0 && HOLDS(result(0), 5, 11, 11, 25));
  CHECK(tl_gemm_backward(context, MATRIX(2, 1, 1, -1), a, b, NULL, &results) == 0);
  CHECK(HOLDS(result(0), 5, 6, -5, -6) && HOLDS(result(1), -2, -2));
}

TEST("apply, with the other steps") {
  start();
  tl_chain chain = {0}, gate = {0};
  CHECK(tl_chain_add(&chain, &(tl_value){VECTOR(1, 2, 3)}, &(tl_value){.number = 2}) == 0);
  CHECK(tl_chain_clamp(&chain, 0, 8) == 0 && tl_chain_dact(&chain, "relu_sq", VECTOR(1, -1, 3), NULL, NULL) == 0);
  CHECK(tl_apply(context, VECTOR(1, 1, 5), &chain, NULL, &results) == 0);
  CHECK(HOLDS(result(0), 6, 0, 48) && HOLDS(result(1), 1, 0, 9));
  CHECK(tl_chain_swiglu_oai(&gate, 20) == 0 && tl_apply(context, VECTOR(30, 2), &gate, NULL, &results) == 0);
  CHECK(HOLDS(result(0), 60));
}

TEST("softmax and its gradient") {
  start();
  const tl_softmax_options o = {.scale = &(double){log(3)}, .causal = "top_left"};
  CHECK(tl_softmax(context, MATRIX(2, 2, 0, 1), &o, &results) == 0 && !tl_warning(context));
  const tl_tensor* y = result(0);
  CHECK(HOLDS(y, 1, 0, 0.25, 0.75));
  CHECK(tl_softmax_backward(context, MATRIX(2, 2, 4, 0), y, NULL, &results) == 0 &&
        HOLDS(result(0), 0, 0, 0.75, -0.75));
}

TEST("attention over packed sequences, and its gradient") {
  start();
  tl_positions* offsets = POSITIONS(0, 2, 3);
  const tl_attention_options o = {.scale = &(double){log(3)}, .causal = "bottom_right", .q_offsets = offsets};
  const tl_tensor* ones = filled(LIST(int64_t, 3, 1, 1), LIST(float, 1));
  const tl_tensor* k = filled(LIST(int64_t, 3, 1, 1), LIST(float, 0, 1, 5));
  const tl_tensor* v = filled(LIST(int64_t, 3, 1, 1), LIST(float, 4, 8, 7));
  CHECK(tl_attention(context, ones, k, v, &o, &results) == 0 && results.count == 2);
  const tl_tensor *out = result(0), *lse = result(1);
  CHECK(HOLDS(out, 4, 7, 7) && HOLDS(lse, 0, log(4), 5 * log(3)));
  CHECK(tl_attention_backward(context, ones, ones, k, v, out, lse, &o, &results) == 0 && results.count == 3);
  const tl_tensor *dq = result(0), *dk = result(1), *dv = result(2);
  CHECK(HOLDS(dq, 0, 0.75 * log(3), 0) && HOLDS(dk, -0.75 * log(3), 0.75 * log(3), 0) && HOLDS(dv, 1.25, 0.75, 1));
  tl_positions_destroy(offsets);
}

TEST("the norms, cross-entropy, and their gradients") {
  start();
  const tl_tensor *x = MATRIX(1, 2, 1, 3), *dy = MATRIX(1, 2, 1, 0);
  const tl_norm_options o = {.weight = VECTOR(2, 4), .bias = VECTOR(1, 1), .eps = &(double){0}};
  CHECK(tl_layernorm(context, x, &o, &results) == 0 && HOLDS(result(0), -1, 5));
  CHECK(tl_layernorm_backward(context, dy, x, &o, &results) == 0 && results.count == 3);
  CHECK(HOLDS(result(0), 0) && HOLDS(result(1), -1, 0) && HOLDS(result(2), 1, 0));
  CHECK(tl_rmsnorm(context, MATRIX(1, 2, 7, -7), NULL, &results) == 0 && HOLDS(result(0), 1, -1));
  CHECK(tl_rmsnorm_backward(context, dy, MATRIX(1, 2, 1), NULL, &results) == 0 && HOLDS(result(0), 0.5, -0.5));
  REFUSED(tl_rmsnorm(context, x, &o, &results), "no bias");

  tl_positions* targets = POSITIONS(0);
  const tl_tensor* logits = MATRIX(1, 2, 0, log(3));
  CHECK(tl_cross_entropy(context, logits, targets, NULL, &results) == 0 && HOLDS(result(0), log(4)));
  CHECK(tl_cross_entropy_backward(context, &(tl_value){.number = 4}, logits, targets, result(1), NULL, &results) == 0);
  CHECK(HOLDS(result(0), -3, 3));
  tl_positions_destroy(targets);
}

TEST("routing, with positions that the host never sees") {
  start();
  const tl_tensor *x = MATRIX(2, 2, 1, 5, 4, 2), *out = MATRIX(2, 2, 0);
  CHECK(tl_topk(context, x, 1, NULL, &results) == 0 && HOLDS(result(0), 5, 4));
  tl_positions* experts = tl_positions_in(result(1), NULL);
  CHECK(tl_route(context, experts, 2, NULL, &results) == 0 && HOLDS(result(0), 0, 1, 2) && HOLDS(result(2), 1, 0));
  tl_positions* gather = tl_positions_in(result(1), NULL);
  CHECK(tl_take(context, x, gather, NULL, &results) == 0 && HOLDS(result(0), 4, 2, 1, 5));
  CHECK(tl_index_copy(context, out, gather, x) == 0 && tl_index_add(context, out, gather, x) == 0);
  CHECK(HOLDS(out, 8, 4, 2, 10));
  CHECK(tl_rope(context, x, MATRIX(2, 1, 1, 0), MATRIX(2, 1, 0, 1), &(tl_rope_options){gather}, &results) == 0);
  CHECK(HOLDS(result(0), -5, 1, 4, 2));
  tl_positions_destroy(experts), tl_positions_destroy(gather);
}

TEST("an integer mask with no mode leaves a warning") {
  start();
  CHECK(tl_clone(context, VECTOR(1, 1), "i32", &results) == 0);
  const tl_softmax_options o = {.mask = result(0), .out = VECTOR(0, 0)};
  CHECK(tl_softmax(context, o.out, &o, NULL) == 0 && strstr(tl_warning(context), "has no mode"));
  CHECK(HOLDS(o.out, 0.5) && !tl_warning(context));
}

TEST("sparse tensors: to_sparse, products, softmax and to_dense") {
  start();
  tl_layout* layout = lower_blocks();
  const tl_tensor* ones = MATRIX(32, 32, 1);
  CHECK(tl_to_sparse(context, ones, layout, &results) == 0 && results.at[0].layout == layout);
  tl_tensor* s = result(0);
  CHECK(tl_gemm(context, MATRIX(1, 32, 1), s, NULL, &results) == 0);
  tl_tensor ends = *result(0);
  ends.shape[ends.rank - 1] = 2, ends.strides[ends.rank - 1] = 31;
  CHECK(HOLDS(&ends, 32, 16));
  CHECK(tl_gemm(context, ones, ones, &(tl_gemm_options){.layout = layout, .out = s}, NULL) == 0 && HOLDS(s, 32));
  CHECK(tl_softmax(context, s, &(tl_softmax_options){.out = s}, NULL) == 0 && tl_to_dense(context, s, &results) == 0);
  tl_tensor corners = *result(0);
  corners.shape[2] = corners.shape[3] = 2, corners.strides[2] *= 31, corners.strides[3] = 31;
  CHECK(HOLDS(&corners, 1.0 / 16, 0, 1.0 / 32, 1.0 / 32));
  tl_layout_release(layout);
}

TEST("a transposed layout that is held outlives its origin") {
  tl_layout *layout = lower_blocks(), *turned = tl_layout_transposed(layout);
  tl_layout_hold(turned), tl_layout_release(layout);
  CHECK(memcmp(turned->row_starts, (int32_t[]){0, 2, 3}, 3 * sizeof(int32_t)) == 0);
  CHECK(memcmp(turned->columns, (int32_t[]){0, 1, 1}, 3 * sizeof(int32_t)) == 0);
  tl_layout_release(turned);
}

TEST("fill, and a copy onto its own source") {
  start();
  const tl_tensor* t = VECTOR(1, 2, 3, 4);
  const tl_tensor front = tl_row_major(t->data, TL_F32, device, LIST(int64_t, 3));
  const tl_tensor back = tl_row_major((float*)t->data + 1, TL_F32, device, LIST(int64_t, 3));
  CHECK(tl_copy(context, &back, &front) == 0 && HOLDS(t, 1, 1, 2, 3));
  CHECK(tl_fill(context, &front, 7) == 0 && HOLDS(t, 7, 7, 7, 3));
}

TEST("arithmetic, reductions and index_add") {
  start();
  const tl_value x = {MATRIX(2, 2, 1, -2, 2, 4)};
  tl_positions* rows = POSITIONS(1, 1);
  CHECK(tl_arithmetic(context, "subtract", &(tl_value){.number = 1}, &x, &results) == 0);
  CHECK(HOLDS(result(0), 0, 3, -1, -3));
  CHECK(tl_arithmetic(context, "abs", &x, NULL, &results) == 0 && HOLDS(result(0), 1, 2, 2, 4));
  CHECK(tl_reduce(context, "sum", x.tensor, &(int64_t){0}, &results) == 0 && HOLDS(result(0), 3, 2));
  CHECK(tl_reduce(context, "norm", x.tensor, NULL, &results) == 0 && HOLDS(result(0), 5));
  CHECK(tl_index_add(context, x.tensor, rows, MATRIX(2, 2, 10, 20)) == 0 && HOLDS(x.tensor, 1, -2, 22, 44));
  tl_positions_destroy(rows);
}

TEST("a draw depends on its seed alone, and keeps to its range") {
  start();
  const tl_tensor* t = MATRIX(8, 8, 0);
  float draws[3][64];
  for (int i = 0; i < 3; i++) {
    CHECK(tl_random(context, "randint", t, &(tl_random_options){.seed = i / 2, .lo = 5, .hi = 9}) == 0);
    CHECK(tl_read(context, t, draws[i]) == 0);
  }
  CHECK(memcmp(draws[0], draws[1], sizeof *draws) == 0 && memcmp(draws[0], draws[2], sizeof *draws) != 0);
  for (int i = 0; i < 64; i++) CHECK(draws[0][i] >= 5 && draws[0][i] <= 8);
}
