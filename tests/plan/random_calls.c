// Random calls of every op, audited on every card and backend, under the default config and some others.
#include <string.h>

#include "cards.h"
#include "core/dtype.h"
#include "ops/layout/layout.h"
#include "ops/positions.h"
#include "row_calls.h"

enum { LISTED = 3, DRAWN = 4 };

// What users see of a choice must lead back to it.
static void audit_words(const tl_call* call, const tl_card* card, const tl_choice* choice) {
  tl_context* context = planning_context();
  tl_text config, key;
  tl_choice again;
  CHECK(tl_choice_text(context, call, choice, &config) == 0 && tl_call_key(context, call, card, &key) == 0);
  CHECK(tl_choose(context, call, card, choice->backend, config.s, &again) == 0);
  CHECK(memcmp(&again.config, &choice->config, sizeof again.config) == 0);
  CHECK(key.s[0] && strlen(key.s) < sizeof key.s - 1);
}

static void audit_listed(const tl_call* call, const tl_card* card, tl_backend backend) {
  static tl_choice listed[TL_MAX_CONFIGS];
  int count = 0;
  CHECK(tl_list_choices(planning_context(), call, card, backend, listed, &count) == 0);
  CHECK((count > 0) == (tl_has_configs(call) && backend <= TL_PORTABLE));
  for (int i = 0; i < LISTED && count > 0; i++) {
    const tl_choice* choice = &listed[between(0, count - 1)];
    audited(call, card, choice);
    if (i == 0) audit_words(call, card, choice);
  }
}

// The tuner lists only what may be fast, and users may ask for anything that is legal.
static void audit_drawn(const tl_call* call, const tl_card* card) {
  const tl_text config = any_hopper_config();
  tl_choice choice;
  if (tl_choose(planning_context(), call, card, TL_HOPPER, config.s, &choice)) {
    CHECK(strstr(tl_error(), "the config is illegal"));
  } else {
    audited(call, card, &choice);
  }
}

static bool holds_f64(const tl_call* call) {
  bool found = call->input_count > 0 && call->inputs[0]->dtype == TL_F64;
  for (int i = 0; i < call->output_count; i++) found |= call->outputs[i]->dtype == TL_F64;
  return found;
}

static void audit_backend(tl_call call, const tl_card* card, tl_backend backend) {
  char steps[4096];
  tl_choice choice;
  call.backend = backend;
  if (tl_pick_backend(planning_context(), &call, card, TL_ANY_BACKEND, &backend)) {
    CHECK(backend == TL_HOPPER || backend == TL_CUBLAS || (backend == TL_PORTABLE && holds_f64(&call)));
    return;
  }
  CHECK(tl_choose(planning_context(), &call, card, backend, NULL, &choice) == 0);
  audited(&call, card, &choice);
  audit_stencil(&call, card, &choice);
  CHECK(tl_describe_call(&call, &choice, steps, sizeof steps) == 0);
  const bool stores = call.family == TL_GEMM && call.gemm.steps[call.gemm.step_count - 1].step.kind == TL_STEP_STORE;
  CHECK(!stores || strstr(steps, tl_format("store %s\n", tl_dtypes[call.outputs[0]->dtype].name).s));
  const tl_choice judge = tl_choose_judge(&call, &choice);
  audited(&call, card, &judge);
  audit_listed(&call, card, backend);
  for (int i = 0; i < DRAWN && call.family == TL_GEMM && backend == TL_HOPPER; i++) audit_drawn(&call, card);
}

static void audit_calls(int seeds, int (*draw)(tl_request* r)) {
  for (int seed = 1; seed <= seeds; seed++) {
    tl_request* r = new_request();
    note("seed %d", seed), reseed(seed);
    CHECK(draw(r) == 0);
    for (const tl_call* call = r->calls; call < r->calls + r->call_count; call++) {
      for (int i = 0; i < COUNT(CARDS) * (TL_REFERENCE + 1); i++) {
        const char* card = CARDS[i % COUNT(CARDS)];
        const tl_backend backend = i / COUNT(CARDS);
        note("seed %d, %s on the %s, %s", seed, call->name, card, tl_backend_names[backend]);
        audit_backend(*call, tl_card_named("test", card), backend);
      }
    }
  }
}

static tl_dims matrices(tl_dims batch, int64_t rows, int64_t cols) {
  return tl_extended(tl_extended(batch, rows), cols);
}

static int64_t any_depth(void) { return one_in(25) ? between(20000, 70000) : any_size(one_in(4) ? 6000 : 600); }

// Adds a chain and a destination for a dense result of this shape.
static int multiply(tl_request* r, const tl_tensor* a, const tl_tensor* b, tl_dims dims, tl_gemm_options o) {
  o.epilogue = any_chain(&dims, true, true);
  o.out = one_in(2) ? any_output(one_in(2) ? a->dtype : any_float(), dims) : NULL;
  o.accumulate = o.out && one_in(3);
  o.precision = one_in(2) ? "tf32" : NULL;
  o.batch_invariant = one_in(6);
  return tl_request_gemm(r, a, b, &o);
}

static int draw_batched(tl_request* r) {
  const tl_dtype dtype = any_float();
  const tl_dims batch = any_batch(3);
  const int64_t m = any_size(500), n = any_size(500), k = any_depth();
  const tl_tensor *a = any_input(dtype, matrices(batch, m, k)), *b = any_input(dtype, matrices(thinned(batch), k, n));
  const tl_positions* order = one_in(4) ? any_order(tl_dims_count(&batch)) : NULL;
  return multiply(r, a, b, matrices(batch, m, n), (tl_gemm_options){.batch_order = order});
}

// For cuBLASLt the inner batches become rows, and with no terms our own pass then writes the result.
static int draw_ordered_with_no_terms(tl_request* r) {
  const tl_tensor *a = row_major(TL_BF16, DIMS(2, 3, 8, 0)), *b = row_major(TL_BF16, DIMS(2, 1, 0, 8));
  return tl_request_gemm(r, a, b, &(tl_gemm_options){.batch_order = any_order(6)});
}

// What cuBLASLt can fuse whole, or nearly.
static int draw_layer(tl_request* r) {
  static tl_chain chain;
  const int64_t m = any_size(3000), n = any_size(3000), k = any_size(2000);
  const tl_value scale = {one_in(2) ? row_major(any_float(), (tl_dims){0}) : NULL, 2};
  const tl_value addend = {row_major(TL_BF16, DIMS(m, n))};
  chain.length = 0;
  if (one_in(2)) TL_TRY(tl_chain_mul(&chain, &scale));
  if (one_in(2)) TL_TRY(tl_chain_add(&chain, &addend, one_in(2) ? &scale : NULL));
  if (one_in(2)) TL_TRY(tl_chain_bias(&chain, row_major(TL_BF16, DIMS(n))));
  if (one_in(2)) TL_TRY(tl_chain_keep(&chain, NULL, NULL));
  TL_TRY(tl_chain_act(&chain, ANY_OF(const char*, "none", "relu", "gelu_tanh")));
  const tl_tensor *a = row_major(TL_BF16, DIMS(m, k)), *b = row_major(TL_BF16, DIMS(k, n));
  return tl_request_gemm(r, a, b, &(tl_gemm_options){&chain});
}

static int draw_row_groups(tl_request* r) {
  const tl_dtype dtype = any_float();
  const int64_t groups = between(1, 6), m = any_size(900), n = any_size(400), k = any_depth();
  const int64_t lines = one_in(3) ? between(1, 300) : 0;
  tl_gemm_options o = {.m_offsets = any_offsets(groups, m)};
  o.gather = lines ? any_gather(m, lines) : NULL;
  o.batch_order = one_in(3) ? any_order(groups) : NULL;
  const tl_tensor *a = any_input(dtype, DIMS(lines ? lines : m, k)), *b = any_input(dtype, DIMS(groups, k, n));
  return multiply(r, a, b, DIMS(m, n), o);
}

static int draw_depth_groups(tl_request* r) {
  const tl_dtype dtype = any_float();
  const int64_t groups = between(1, 5), m = any_size(400), n = any_size(400), lines = one_in(3) ? between(1, 300) : 0;
  const int64_t k = lines ? any_size(900) : any_depth();
  tl_gemm_options o = {.k_offsets = any_offsets(groups, k)};
  o.gather = lines ? any_gather(k, lines) : NULL;
  const tl_tensor *a = any_input(dtype, DIMS(m, lines ? lines : k)), *b = any_input(dtype, DIMS(k, n));
  return multiply(r, a, b, DIMS(groups, m, n), o);
}

static int draw_unseen(tl_request* r) {
  const int64_t lines = between(1, 300), m = between(1, 900), k = any_size(500);
  const tl_tensor *a = any_input(TL_BF16, DIMS(lines, k)), *b = any_input(TL_BF16, DIMS(k, 64));
  return tl_request_gemm(r, a, b, &(tl_gemm_options){.gather = unseen_positions(DIMS(m))});
}

static const tl_chain* any_ending(bool may_reduce) {
  static tl_chain chain;
  chain.length = 0;
  if (one_in(2)) CHECK(tl_chain_act(&chain, "swiglu") == 0);
  for (int i = may_reduce ? between(1, 2) : 0; i > 0; i--)
    CHECK(tl_chain_reduce(&chain, "logsumexp", between(-2, -1)) == 0);
  CHECK((one_in(2) ? 0 : may_reduce && one_in(2) ? tl_chain_drop(&chain) : tl_chain_quantize(&chain, NULL)) == 0);
  return &chain;
}

static int draw_reducing(tl_request* r) {
  const tl_dtype dtype = any_float();
  const int64_t m = any_size(900), n = 2 * any_size(600), k = any_depth();
  const tl_gemm_options o = {any_ending(true), .m_offsets = one_in(3) ? any_offsets(3, m) : NULL,
                             .batch_invariant = one_in(5)};
  const tl_tensor* a = any_input(dtype, matrices(o.m_offsets ? (tl_dims){0} : any_batch(3), m, k));
  return tl_request_gemm(r, a, any_input(dtype, o.m_offsets ? DIMS(3, k, n) : DIMS(k, n)), &o);
}

// Along the axis that is `summed`, from the end, a scale covers at least 128 elements.
static const tl_tensor* any_scales(tl_dims dims, int summed) {
  for (int from_end = 0; from_end < 2; from_end++) {
    int64_t* size = &dims.at[dims.rank - 1 - from_end];
    if (from_end == summed || one_in(2)) *size = tl_divide_up(*size, 128);
  }
  dims.at[0] = one_in(3) ? 1 : dims.at[0], dims.at[dims.rank - 1] = one_in(3) ? 1 : dims.at[dims.rank - 1];
  return any_input(one_in(4) ? any_float() : TL_F32, dims);
}

static tl_tensor* any_fp8(tl_dims dims) { return any_input(one_in(4) ? TL_E5M2 : TL_E4M3, dims); }

static int draw_fp8_product(tl_request* r) {
  const int64_t lines = any_size(900), n = 2 * any_size(400), k = one_in(2) ? 128 * between(1, 9) : any_depth();
  tl_gemm_options o = {one_in(2) ? any_ending(false) : NULL, .precision = one_in(2) ? "fast" : NULL,
                       .batch_invariant = one_in(8)};
  o.gather = lines && one_in(5) ? any_gather(any_size(500), lines) : NULL;
  o.m_offsets = one_in(4) ? any_offsets(3, o.gather ? o.gather->count : lines) : NULL;
  const tl_dims left = DIMS(lines, k), right = o.m_offsets || one_in(4) ? DIMS(3, k, n) : DIMS(k, n);
  o.a_scale = one_in(8) ? NULL : any_scales(left, 0), o.b_scale = one_in(8) ? NULL : any_scales(right, 1);
  return tl_request_gemm(r, any_fp8(left), any_fp8(right), &o);
}

static int draw_quantizing(tl_request* r) {
  static const tl_per_option PERS[] = {{"tensor"}, {"row"}, {NULL, 1, 128}, {NULL, 128, 128}};
  const tl_dims dims = matrices(any_batch(3), any_size(300), any_size(one_in(4) ? 90000 : 600));
  if (one_in(3))
    return tl_request_dequantize(r, any_fp8(dims), any_scales(dims, -1),
                                 &(tl_dequantize_options){any_output(any_float(), dims)});
  return tl_request_quantize(r, any_input(any_float(), dims), &(tl_quantize_options){PERS[between(0, 3)]});
}

static int draw_gathered(tl_request* r) {
  const tl_dtype dtype = any_float();
  const tl_dims batch = any_batch(2);
  const int64_t lines = between(1, 300), m = any_size(600), n = any_size(400), k = any_depth();
  const tl_tensor *a = any_input(dtype, matrices(batch, lines, k)), *b = any_input(dtype, DIMS(k, n));
  return multiply(r, a, b, matrices(batch, m, n), (tl_gemm_options){.gather = any_gather(m, lines)});
}

static int draw_symmetric(tl_request* r) {
  const tl_dtype dtype = any_float();
  const tl_dims batch = any_batch(2);
  const int64_t m = any_size(900), k = any_depth();
  tl_dims dims = matrices(batch, m, m);
  const tl_tensor *a = any_input(dtype, matrices(batch, m, k)), *b = one_in(2) ? any_input(dtype, DIMS(k, m)) : NULL;
  tl_symmetric_options o = {any_chain(&dims, false, true)};
  o.out = one_in(2) ? any_output(dtype, dims) : NULL;
  return tl_request_gemm_symmetric(r, a, b, &o);
}

static int draw_sampled(tl_request* r) {
  const tl_dtype dtype = any_float();
  tl_layout* l = any_layout(12, 30);
  const int64_t batch = between(1, 2), heads = l->heads == 1 ? between(1, 2) : l->heads, k = any_depth();
  tl_dims dims = DIMS(batch, heads, l->block_rows * l->block, l->block_cols * l->block);
  const tl_tensor* a = any_input(dtype, DIMS(batch, heads, dims.at[2], k));
  const tl_tensor* b = any_input(dtype, DIMS(k, dims.at[3]));
  tl_gemm_options o = {any_chain(&dims, false, false), .layout = l};
  o.out = heads == l->heads && one_in(2) ? any_sparse(dtype, batch, l) : NULL;
  return tl_request_gemm(r, a, b, &o);
}

static int draw_sparse_operand(tl_request* r) {
  const tl_dtype dtype = any_float();
  tl_layout* l = one_in(3) ? any_layout(3, 90) : any_layout(12, 20);
  const int64_t batch = between(1, 2), heads = l->heads == 1 ? between(1, 2) : l->heads, other = any_size(700);
  tl_tensor* s = any_sparse(dtype, one_in(2) ? batch : 1, l);
  s->transposed = one_in(3);
  const int64_t rows = tl_seen_dims(s).at[2], cols = tl_seen_dims(s).at[3];
  const tl_gemm_options o = {0};
  if (one_in(2)) {
    return multiply(r, s, any_input(dtype, DIMS(batch, heads, cols, other)), DIMS(batch, heads, rows, other), o);
  }
  return multiply(r, any_input(dtype, DIMS(batch, heads, other, rows)), s, DIMS(batch, heads, other, cols), o);
}

static int draw_backward(tl_request* r) {
  const tl_dtype dtype = any_float();
  const tl_dims batch = any_batch(3);
  const int64_t m = any_size(300), n = any_size(300), k = any_size(300);
  const tl_tensor *a = any_input(dtype, matrices(batch, m, k)), *b = any_input(dtype, matrices(thinned(batch), k, n));
  return tl_request_gemm_backward(r, any_input(dtype, matrices(batch, m, n)), a, b, NULL);
}

static tl_dims any_rows(int64_t most_width) {
  const tl_dims batch = any_batch(4);
  const int64_t rows = any_size(100);
  return matrices(batch, rows, any_size(one_in(2) ? 300 : most_width));
}

static int draw_apply(tl_request* r) {
  tl_dims dims = any_rows(1500);
  const tl_tensor* x = any_input(any_float(), dims);
  const tl_chain* chain = any_chain(&dims, true, true);
  return tl_request_apply(r, x, chain, &(tl_apply_options){one_in(2) ? any_output(any_float(), dims) : NULL});
}

static tl_dtype any_dtype(void) { return one_in(2) ? any_float() : between(0, TL_EXPECTED - 1); }
static tl_dtype any_mask_dtype(void) { return one_in(2) ? any_float() : between(0, TL_E4M3 - 1); }

static int normalise(tl_request* r, const tl_tensor* x, const tl_tensor* y, const tl_tensor* out) {
  static const double SCALES[] = {1, 0.125, 0.125, 0.125, -1};
  const double* scale = &SCALES[between(0, COUNT(SCALES) - 1)];
  if (one_in(3)) return tl_request_softmax_backward(r, x, y, &(tl_softmax_backward_options){scale, out});
  tl_softmax_options o = {scale, out, .mask_mode = "keep"};
  o.batch_invariant = one_in(6);
  o.causal = ANY_OF(const char*, NULL, NULL, "top_left", "bottom_right");
  const tl_tensor** terms[] = {&o.bias, &o.mask};
  for (int i = 0; i < COUNT(terms); i++) {
    const tl_dtype dtype = any_mask_dtype();
    *terms[i] = one_in(5) ? any_input(dtype, thinned(tl_seen_dims(x))) : NULL;
  }
  return tl_request_softmax(r, x, &o);
}

static int draw_softmax(tl_request* r) {
  const tl_dtype dtype = any_float();
  const tl_dims dims = one_in(4) ? DIMS(3, any_size(1 << 22)) : any_rows(70000);
  const tl_tensor *x = any_input(dtype, dims), *y = any_input(dtype, dims);
  return normalise(r, x, y, one_in(3) ? any_output(one_in(2) ? dtype : any_float(), dims) : NULL);
}

// Mostly what the "registers" algorithm takes.
static int draw_masked_softmax(tl_request* r) {
  const tl_dims batch = any_batch(2);
  const int64_t rows = any_size(300);
  const tl_dims dims = matrices(batch, rows, 8 * between(1, one_in(2) ? 40 : 2100));
  tl_softmax_options o = {.causal = ANY_OF(const char*, NULL, "bottom_right"), .mask_mode = "keep"};
  tl_dims shared = thinned(dims);
  shared.at[shared.rank - 1] = dims.at[dims.rank - 1];
  o.mask = any_input(any_mask_dtype(), shared);
  return tl_request_softmax(r, any_input(ANY_OF(tl_dtype, TL_BF16, TL_F16), dims), &o);
}

static int draw_sparse_softmax(tl_request* r) {
  const tl_dtype dtype = any_float();
  tl_layout* l = any_layout(6, one_in(4) ? 300 : 20);
  const int64_t batch = between(1, 3);
  tl_tensor *x = any_sparse(dtype, batch, l), *y = any_sparse(dtype, batch, l);
  x->transposed = y->transposed = one_in(3);
  return normalise(r, x, y, one_in(3) ? x : NULL);
}

static int draw_pointwise(tl_request* r) {
  const tl_dtype dtype = any_dtype();
  const tl_dims dims = any_rows(3000);
  const tl_value a = {any_output(dtype, dims)}, b = {one_in(3) ? NULL : any_input(dtype, thinned(dims)), 3};
  switch (between(0, 4)) {
    case 0: return tl_request_fill(r, a.tensor, 1);
    case 1: return tl_request_copy(r, a.tensor, any_input(dtype, dims));
    case 2: return tl_request_clone(r, a.tensor, one_in(2) ? NULL : tl_dtypes[any_dtype()].name);
    case 3: return tl_request_arithmetic(r, "abs", &a, NULL);
    default: return tl_request_arithmetic(r, "subtract", &b, &a);
  }
}

static int draw_reduction(tl_request* r) {
  const tl_dims dims = any_rows(100000);
  const int64_t axis = between(-dims.rank, dims.rank - 1);
  const tl_tensor* t = any_input(any_dtype(), dims);
  const char* name = tl_dims_count(&dims) == 0 ? "sum" : ANY_OF(const char*, "sum", "max", "norm");
  return tl_request_reduce(r, name, t, one_in(3) ? NULL : &axis);
}

static int draw_index_add(tl_request* r) {
  const tl_dtype dtype = any_dtype();
  const int64_t rows = between(1, 50), count = any_size(200), width = any_size(500);
  const tl_tensor *out = any_output(dtype, DIMS(rows, width)), *src = any_input(dtype, DIMS(count, width));
  return tl_request_index_add(r, out, any_gather(count, rows), src);
}

static int draw_conversion(tl_request* r) {
  const tl_dtype dtype = any_float();
  tl_layout* l = any_layout(6, 6);
  tl_tensor* s = any_sparse(dtype, between(1, 2), l);
  if (one_in(2)) return tl_request_to_sparse(r, any_input(dtype, tl_seen_dims(s)), l);
  s->transposed = one_in(2);
  return tl_request_to_dense(r, s);
}

// Packed tensors have their rows first.
static tl_dims heads_of(const tl_attention_options* o, int64_t batch, int64_t heads, int64_t rows, int64_t width) {
  return o->q_offsets ? DIMS(rows, heads, width) : DIMS(batch, heads, rows, width);
}

static int draw_attention(tl_request* r) {
  static const bool IN_ANY_ORDER = false;
  const tl_dtype dtype = any_float();
  const int64_t batch = between(1, 3), key_heads = between(1, 2), heads = key_heads * ANY_OF(int, 1, 1, 3, 8);
  const int64_t width = ANY_OF(int, 5, 64, 64, 80, 128, 128, 256), value_width = one_in(4) ? between(1, 256) : width;
  int64_t queries = one_in(3) ? ANY_OF(int, 1, 1, 2, 5) : between(1, 700), keys = any_size(one_in(4) ? 3000 : 600),
          pool = 0;
  tl_attention_options o = {.causal = one_in(2) ? "bottom_right" : NULL, .batch_invariant = one_in(8)};
  o.sinks = one_in(4) ? any_input(TL_F32, DIMS(heads)) : NULL, o.deterministic = one_in(2) ? &IN_ANY_ORDER : NULL;
  switch (between(0, 4)) {
    case 0: o.q_offsets = any_offsets(batch, queries), o.kv_offsets = any_offsets(batch, keys); break;
    case 1:
      o.layout = any_layout(3, 40);
      if (o.layout->heads != 1 && o.layout->heads != heads) return 0;
      queries = o.layout->block_rows * o.layout->block - between(0, 9), keys = o.layout->block_cols * o.layout->block;
      break;
    case 2: o.block = 32, o.block_indices = unseen_positions(DIMS(1, heads, tl_divide_up(queries, 32), 2)); break;
    case 3:
      pool = 9, keys = 16 * between(1, 9);
      o.pages = unseen_positions(DIMS(batch, 4)), o.kv_lengths = any_gather(batch, 4 * keys);
      break;
    default: break;
  }
  const tl_tensor* q = any_input(dtype, heads_of(&o, batch, heads, queries, width));
  const tl_tensor* k = any_input(dtype, heads_of(&o, pool ? pool : batch, key_heads, keys, width));
  const tl_tensor* v = any_input(dtype, heads_of(&o, pool ? pool : batch, key_heads, keys, value_width));
  if (pool || one_in(3)) return tl_request_attention(r, q, k, v, &o);
  const tl_tensor* out = any_input(dtype, heads_of(&o, batch, heads, queries, value_width));
  const tl_tensor* lse = any_input(TL_F32, o.q_offsets ? DIMS(heads, queries) : DIMS(batch, heads, queries));
  return tl_request_attention_backward(r, out, q, k, v, out, lse, &o);
}

static int draw_random(tl_request* r) { return tl_request_random(r, "randn", row_major(TL_F32, any_rows(999)), NULL); }

TEST("dense and batched products") { audit_calls(400, draw_batched); }
TEST("ordered batches with no terms") { audit_calls(10, draw_ordered_with_no_terms); }
TEST("the layers that cuBLASLt can fuse") { audit_calls(100, draw_layer); }
TEST("groups of rows") { audit_calls(200, draw_row_groups); }
TEST("groups along K") { audit_calls(200, draw_depth_groups); }
TEST("gathered products") { audit_calls(100, draw_gathered); }
TEST("a gather that stays on the device") { audit_calls(20, draw_unseen); }
TEST("chains that reduce, drop and quantize") { audit_calls(150, draw_reducing); }
TEST("products of FP8") { audit_calls(300, draw_fp8_product); }
TEST("quantize and dequantize") { audit_calls(150, draw_quantizing); }
TEST("symmetric products") { audit_calls(150, draw_symmetric); }
TEST("sparse results") { audit_calls(150, draw_sampled); }
TEST("sparse operands") { audit_calls(200, draw_sparse_operand); }
TEST("the gradients of products") { audit_calls(50, draw_backward); }
TEST("apply") { audit_calls(150, draw_apply); }
TEST("dense softmax and its gradient") { audit_calls(600, draw_softmax); }
TEST("masked softmax") { audit_calls(200, draw_masked_softmax); }
TEST("sparse softmax and its gradient") { audit_calls(200, draw_sparse_softmax); }
TEST("attention and its gradient") { audit_calls(200, draw_attention); }
TEST("the norms and their gradients") { audit_calls(600, draw_norm); }
TEST("cross-entropy and its gradient") { audit_calls(200, draw_cross_entropy); }
TEST("topk") { audit_calls(100, draw_topk); }
TEST("route") { audit_calls(50, draw_route); }
TEST("take") { audit_calls(200, draw_take); }
TEST("rows that go to positions on the device") { audit_calls(200, draw_scatter); }
TEST("rope") { audit_calls(200, draw_rope); }
TEST("copies, fills and arithmetic") { audit_calls(400, draw_pointwise); }
TEST("reductions") { audit_calls(150, draw_reduction); }
TEST("index_add") { audit_calls(100, draw_index_add); }
TEST("to_sparse and to_dense") { audit_calls(100, draw_conversion); }
TEST("random numbers") { audit_calls(20, draw_random); }

TEST("those calls reach every family of kernels") {
  note("%s was not reached", unmet_family() ? unmet_family() : "");
  CHECK(!unmet_family());
}
