#include "plan/gemm/fp8.h"

#include <string.h>

#include "plan/glue.h"

tl_scales tl_scales_by_lines(const tl_problem* p, int operand) {
  const tl_scales* s = &p->scales[operand];
  return operand == 0 ? *s : (tl_scales){tl_transposed(s->matrix), s->col_shift, s->row_shift};
}

int tl_scaling_of(const tl_problem* p, int operand) {
  const tl_scales s = tl_scales_by_lines(p, operand);
  return (s.matrix.col ? TL_SCALED_ALONG_K : 0) | (!s.matrix.row ? 0
                                                   : s.row_shift ? TL_SCALED_BY_RUN
                                                                 : TL_SCALED_BY_LINE);
}

static bool is_steady(const int8_t scalings[2]) { return !((scalings[0] | scalings[1]) & TL_SCALED_ALONG_K); }

int tl_fp8_form(const int8_t scalings[2], const bool is_e5m2[2], bool fast) {
  const tl_math math = scalings[1] == (TL_SCALED_BY_LINE | TL_SCALED_ALONG_K)      ? TL_MATH_FP8_BY_COLUMNS
                       : fast && is_steady(scalings) && !is_e5m2[0] && !is_e5m2[1] ? TL_MATH_FP8_FAST
                                                                                   : TL_MATH_FP8;
  return tl_form_of(math, is_e5m2[0], is_e5m2[1]);
}

int tl_fp8_form_of(const tl_gemm_traits* t, const tl_gemm_config* c) {
  const int a = c->swap_ab, b = !c->swap_ab;
  return tl_fp8_form((int8_t[]){t->scalings[a], t->scalings[b]}, (bool[]){t->is_e5m2[a], t->is_e5m2[b]}, t->fast);
}

const char* tl_broken_fp8_rule(const tl_gemm_traits* t, const tl_gemm_config* c) {
  const int math = tl_fp8_form_of(t, c) / 4, rows = c->tile_m / (c->pingpong ? 1 : 2);
  if (t->batch_invariant && c->swap_ab) return "batch_invariant in FP8 needs swap_ab to be false";
  if (math == TL_MATH_FP8_FAST ? rows > 128 || rows * c->tile_n > 128 * 128 : rows > 64) {
    return "in FP8 tile_m must be 128, or with pingpong 64; precision = \"fast\" allows twice that up to a tile_n of "
           "128";
  }
  if (math == TL_MATH_FP8_BY_COLUMNS && (c->tile_n <= 64 || c->tile_n > 128)) {
    return "with a scale for each column at each 128 of K, tile_n must be 72 to 128";
  }
  if (t->is_e5m2[!c->swap_ab] && c->tile_n > 128) return "where the columns are e5m2, tile_n must be at most 128";
  const bool is_mixed = t->is_e5m2[0] || t->is_e5m2[1];
  if (math == TL_MATH_FP8 && c->tile_n <= 64 && (is_mixed || c->tile_n > 48)) {
    return "in FP8 tile_n must be at least 72, or for e4m3 at most 48";
  }
  const bool has_runs = t->scalings[!c->swap_ab] & TL_SCALED_BY_RUN;
  const bool follows_runs = tl_follows_runs(c->tile_n) && !(c->tile_n == 192 && is_mixed);
  return has_runs && !follows_runs ? "with a scale for each 128 columns, tile_n must be a power of two, or for e4m3 192"
                                   : NULL;
}

// Copies matrices that are broadcast over batches once, into zeros that have `pitch` columns.
static int pad(tl_plan* plan, const tl_problem* p, tl_matrix* m, int64_t rows, int64_t cols, int64_t pitch) {
  const tl_tensor from = tl_distinct_matrices(m, p->outer, p->inner, rows, cols);
  tl_tensor to = tl_plan_temporary(plan, m->dtype, tl_extended(tl_leading(tl_dims_of(&from), 1), pitch));
  *m = tl_matrix_of(&to, false, false);
  TL_TRY(tl_plan_copy(plan, &to, NULL, 0));
  to.shape[3] = cols;
  return tl_plan_copy(plan, &to, &from, 0);
}

// `m` has a row for each line.
static int pair_up(tl_plan* plan, const tl_problem* p, tl_matrix* m, int64_t lines) {
  const bool has_lines =
      m->col == 1 && (m->row > 0 || lines == 1) && m->row < TL_MOST_LINE_STRIDE && tl_lines_aligned(m, m->row);
  if (p->k % 2) TL_TRY(pad(plan, p, m, lines, p->k, tl_round_up(p->k, 16)));
  if (p->k % 2 == 0 && p->k > 0 && !has_lines) TL_TRY(tl_pack_matrix(plan, m, p->outer, p->inner, lines, p->k));
  *m = (tl_matrix){m->data, m->outer / 2, m->inner / 2, m->row / 2, 1, .dtype = TL_BF16};
  return 0;
}

// A scale for each column that holds for all of K waits until the chain.
static void scale_in_chain(tl_problem* p) {
  memmove(p->program.steps + 1, p->program.steps, (size_t)p->program.length++ * sizeof(tl_instruction));
  p->program.steps[0] = (tl_instruction){TL_STEP_MUL, .operand = p->scales[1].matrix};
  p->scales[1] = (tl_scales){0};
}

// Lanes read the scales of neighbouring columns together, up to the end of the last tile.
static int line_up_columns(tl_plan* plan, tl_problem* p) {
  return pad(plan, p, &p->scales[1].matrix, tl_divide_up(p->k, TL_SCALE_BLOCK), p->n,
             tl_round_up(p->n, 8) + TL_SCALE_BLOCK);
}

static int describe_scales(const tl_plan* plan, const tl_problem* p, int operand, tl_stage_scales* described) {
  const tl_scales s = tl_scales_by_lines(p, operand);
  const tl_matrix* m = &s.matrix;
  const int64_t lines = operand == 1 ? p->n : p->gather ? p->gathered_lines : p->m;
  const double span = (double)m->outer * p->outer + (double)m->inner * p->inner +
                      (double)m->row * (double)((lines >> s.row_shift) + 1) + (double)m->col * (p->k / 128. + 1);
  if (span > INT32_MAX) return tl_fail("the scales must lie within 2^31 elements of each other");
  *described = (tl_stage_scales){m->data ? m->data : plan->places.zero_and_one + 1,
                                 (int32_t)m->outer,
                                 (int32_t)m->inner,
                                 (int32_t)m->row,
                                 (int32_t)m->col,
                                 s.row_shift};
  return 0;
}

int tl_adapt_fp8(tl_plan* plan, tl_problem* p, int tile_n, tl_hopper_params* hopper) {
  const int8_t scalings[] = {(int8_t)tl_scaling_of(p, 0), (int8_t)tl_scaling_of(p, 1)};
  hopper->form = tl_fp8_form(scalings, (bool[]){p->formats[0] == TL_E5M2, p->formats[1] == TL_E5M2}, p->fast);
  // Scaling at the end rounds differently, and whether a tile is wide depends on the batch.
  if (hopper->form == 4 * TL_MATH_FP8 && is_steady(scalings) && tile_n > 128 && !p->batch_invariant)
    hopper->form = 4 * TL_MATH_FP8_STEADY;
  if (scalings[1] == TL_SCALED_BY_LINE) scale_in_chain(p);
  if (hopper->form / 4 == TL_MATH_FP8_BY_COLUMNS) TL_TRY(line_up_columns(plan, p));
  for (int i = 0; i < 2; i++) TL_TRY(describe_scales(plan, p, i, &hopper->scales[i]));
  tl_matrix columns = tl_transposed(p->b);
  TL_TRY(pair_up(plan, p, &p->a, p->gather ? p->gathered_lines : p->m));
  TL_TRY(pair_up(plan, p, &columns, p->n));
  p->b = tl_transposed(columns), p->k = (p->k + 1) / 2;
  return 0;
}

// After any gate, a warp must hold whole runs of each of its rows.
bool tl_quantizes_in_kernel(const tl_gemm_traits* t, const tl_gemm_config* c, int splits) {
  const bool has_runs = t->gates <= 1 && c->tile_n % (TL_SCALE_BLOCK << t->gates) == 0 && (t->n >> t->gates) % 16 == 0;
  const bool is_plain = t->shape != TL_SHAPE_TRIANGLE && t->shape != TL_SHAPE_K_GROUPS && !t->block && !t->expanded;
  return t->backend == TL_HOPPER && has_runs && is_plain && c->tile_m == (c->pingpong ? 64 : 128) && !c->swap_ab &&
         splits == 1;
}
