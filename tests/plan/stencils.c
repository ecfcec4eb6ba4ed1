// A stencil must give a sound plan at any addresses, and only calls that have one plan may share a signature.
#include <math.h>

#include "abi/gemm/params.h"
#include "abi/gemm/reference.h"
#include "cards.h"
#include "plan/stencil.h"

static const tl_places PLACES = {.zero_and_one = (const float[]){0, 1}};

static int signed_calls, cut_stencils;

// Far from where they were, with the same alignments.
static void move_tensors(tl_call* call, tl_tensor* copies) {
  for (int i = 0; i < tl_operand_count(call); i++) {
    copies[i] = *tl_operand_at(call, i);
    copies[i].data = (void*)((uintptr_t)copies[i].data + (1ULL << 60));
    *(i < call->input_count ? &call->inputs[i] : &call->outputs[i - call->input_count]) = &copies[i];
  }
}

void audit_stencil(const tl_call* call, const tl_card* card, const tl_choice* choice) {
  static tl_stencil stencil;
  if (choice->backend == TL_CUBLAS || !tl_sign(call, &PLACES, &stencil.signature)) return;
  tl_cut_stencil(&stencil, call, card, &PLACES, choice);
  signed_calls++;
  if (stencil.state != TL_STENCIL_CUT) return;
  cut_stencils++;
  tl_call other = *call;
  tl_tensor copies[TL_MAX_INPUTS + TL_MAX_RESULTS];
  move_tensors(&other, copies);
  tl_fill_stencil(&stencil, &other, (char*)(1ULL << 61));
  audit_plan(&other, &stencil.plan);
}

static const tl_call* product(const tl_tensor* a, const tl_tensor* b, tl_gemm_options o) {
  tl_request* r = new_request();
  CHECK(tl_request_gemm(r, a, b, &o) == 0);
  return r->calls;
}

static const tl_call* scaled_product(const tl_tensor* a, const tl_tensor* b, double scale) {
  tl_chain chain = {0};
  CHECK(tl_chain_mul(&chain, &(tl_value){.number = scale}) == 0);
  return product(a, b, (tl_gemm_options){&chain});
}

static const tl_call* attention(const tl_tensor* x, tl_attention_options o) {
  tl_request* r = new_request();
  CHECK(tl_request_attention(r, x, x, x, &o) == 0);
  return r->calls;
}

static const tl_call* norm(const tl_tensor* x, double eps) {
  tl_request* r = new_request();
  CHECK(tl_request_rmsnorm(r, x, &(tl_norm_options){.eps = &eps}) == 0);
  return r->calls;
}

// It must come three times before it has a stencil, so it shares none with the calls before it.
static void expect_new(tl_stencils* stencils, const tl_call* call) {
  for (int i = 0; i < 4; i++) CHECK((tl_find_stencil(stencils, call, &PLACES) != NULL) == (i >= 2));
}

TEST("calls that differ in more than addresses and digits share no stencil") {
  static tl_stencils stencils;
  reseed(1);
  const tl_tensor *a = row_major(TL_BF16, DIMS(64, 64)), *b = row_major(TL_BF16, DIMS(64, 64));
  const tl_tensor *heads = row_major(TL_BF16, DIMS(1, 2, 64, 64)), turned = tl_swapped_view(b);
  tl_tensor shifted = *b;
  shifted.data = (char*)b->data + 2;
  expect_new(&stencils, product(a, b, (tl_gemm_options){0}));
  CHECK(tl_find_stencil(&stencils, product(b, a, (tl_gemm_options){0}), &PLACES));
  expect_new(&stencils, product(a, a, (tl_gemm_options){0}));
  expect_new(&stencils, product(a, &turned, (tl_gemm_options){0}));
  expect_new(&stencils, product(a, &shifted, (tl_gemm_options){0}));
  expect_new(&stencils, product(a, b, (tl_gemm_options){.dtype = "f32"}));
  expect_new(&stencils, product(a, b, (tl_gemm_options){.backend = "portable"}));
  expect_new(&stencils, product(a, b, (tl_gemm_options){.batch_invariant = true}));
  const double scales[] = {0, 1, -1, 1.5, -1.5, 2, 3, INFINITY, NAN, 0x1.1p-1030, 0x1.2p-1030};
  for (int i = 0; i < COUNT(scales); i++) expect_new(&stencils, scaled_product(a, b, scales[i]));
  CHECK(tl_find_stencil(&stencils, scaled_product(a, b, 3.14), &PLACES));
  expect_new(&stencils, attention(heads, (tl_attention_options){0}));
  expect_new(&stencils, attention(heads, (tl_attention_options){.causal = "top_left"}));
  expect_new(&stencils, attention(heads, (tl_attention_options){.scale = &(double){2}}));
  expect_new(&stencils, norm(a, 1e-5));
  expect_new(&stencils, norm(a, 1e-6));
  tl_clear_stencils(&stencils);
}

static const tl_call* layer(const tl_tensor* x, const tl_tensor* bias, double first, double second) {
  tl_chain chain = {0};
  CHECK(tl_chain_mul(&chain, &(tl_value){.number = first}) == 0 && tl_chain_bias(&chain, bias) == 0);
  CHECK(tl_chain_act(&chain, "gelu_tanh") == 0 && tl_chain_mul(&chain, &(tl_value){.number = second}) == 0);
  return product(x, x, (tl_gemm_options){&chain});
}

TEST("a stencil takes new factors, even where the planner has folded and halved them") {
  static tl_stencil stencil;
  const tl_card* card = tl_card_named("test", "H100");
  tl_choice choice;
  reseed(1);
  const tl_tensor *x = row_major(TL_BF16, DIMS(512, 512)), *bias = row_major(TL_BF16, DIMS(512));
  const tl_call* call = layer(x, bias, 0.3, -5);
  CHECK(choose_for("H100", call, NULL, &choice) == 0);
  tl_cut_stencil(&stencil, call, card, &PLACES, &choice);
  CHECK(stencil.state == TL_STENCIL_CUT);
  for (int i = 1; i < 100; i++) {
    call = layer(x, bias, i == 1 ? nextafter(0.5, 0) : 0.25 + i / 400., -8 + i / 25.);
    tl_fill_stencil(&stencil, call, NULL);
    const tl_hopper_params *filled = stencil.plan.first->params, *fresh = audited(call, card, &choice)->first->params;
    const tl_program *got = &filled->common.gemm.chain, *want = &fresh->common.gemm.chain;
    CHECK(got->length == want->length && filled->ending.scale == fresh->ending.scale);
    for (int s = 0; s < got->length; s++)
      CHECK(got->steps[s].a == want->steps[s].a && got->steps[s].b == want->steps[s].b);
  }
  tl_plan_release(&stencil.plan);
}

TEST("the reference's parameters hold nothing of an earlier, longer chain") {
  const tl_card* card = tl_card_named("test", "H100");
  const tl_choice choice = {TL_REFERENCE};
  reseed(1);
  const tl_tensor* x = row_major(TL_BF16, DIMS(8, 8));
  audited(layer(x, row_major(TL_BF16, DIMS(8)), 2, 3), card, &choice);
  const tl_reference_chain* last = audited(product(x, x, (tl_gemm_options){0}), card, &choice)->last->params;
  for (const tl_instruction* step = last->chain.steps + 1; step < last->chain.steps + TL_MAX_STEPS; step++)
    CHECK(step->kind == 0 && step->a == 0 && !step->operand.data);
}

TEST("a call that points at more than tensors has no signature") {
  tl_signature signature;
  reseed(1);
  const tl_tensor* a = row_major(TL_BF16, DIMS(64, 64));
  CHECK(!tl_sign(product(a, a, (tl_gemm_options){.config = "tile_m = 64"}), &PLACES, &signature));
  CHECK(!tl_sign(product(a, a, (tl_gemm_options){.gather = any_gather(8, 64)}), &PLACES, &signature));
  CHECK(!tl_sign(product(a, a, (tl_gemm_options){.layout = layout_of(16, 1, 4, 4, 50)}), &PLACES, &signature));
}

TEST("nearly all the random calls that had a signature got a stencil") {
  note("%d of %d", cut_stencils, signed_calls);
  CHECK(signed_calls > 1000 && cut_stencils > 0.9 * signed_calls);
}
