// The rules that all kernels that multiply or run a chain share, and those of cuBLASLt.
#include <stdlib.h>
#include <string.h>

#include "abi/cublas.h"
#include "abi/gemm/folds.h"
#include "abi/gemm/params.h"
#include "abi/gemm/positions.h"
#include "abi/gemm/reference.h"
#include "audit.h"
#include "ops/positions.h"
#include "reference/place.h"

static void audit_matrix(const audit* a, use how, const tl_matrix* m, int64_t outer, int64_t inner, int64_t rows,
                         int64_t cols) {
  const tl_layout* l = a->call->layout;
  if (m->blocked) inner = l->nnz, rows = cols = l->block;
  audit_memory(a, how, m->data, m->dtype, 4, (int64_t[]){outer, inner, rows, cols},
               (int64_t[]){m->outer, m->inner, m->row, m->col});
}

// A gate halves the width. The gradient of one is twice as wide, as is its `pre`.
static void audit_chain(const audit* a, const tl_program* chain, int outer, int inner, int rows, int width) {
  bool widens = false;
  for (int i = 0; i < chain->length; i++) {
    const tl_instruction* step = &chain->steps[i];
    const bool stores = step->kind == TL_STEP_STORE || step->kind == TL_STEP_SEND, last = i == chain->length - 1;
    width >>= tl_is_gate(step->kind), widens |= step->kind == TL_STEP_DACT && tl_is_gate(step->which);
    const int cols = widens && (last || step->kind == TL_STEP_DACT) ? 2 * width : width;
    CHECK(stores || !last || step->kind == TL_STEP_REDUCE);
    if (step->kind == TL_STEP_REDUCE || step->kind == TL_STEP_QUANTIZE) {
      const bool down = step->kind == TL_STEP_REDUCE && step->which >= TL_DOWN;
      const int across = step->kind == TL_STEP_QUANTIZE ? tl_divide_up(width, TL_SCALE_BLOCK) : down ? width : 1;
      audit_matrix(a, WRITES, &step->operand, outer, inner, down ? 1 : rows, across);
      continue;
    }
    if (step->operand.data) audit_matrix(a, stores ? WRITES : READS, &step->operand, outer, inner, rows, cols);
    if (step->weight) audit_run(a, READS, step->weight, tl_dtype_size(step->weight_dtype));
  }
}

static tl_step_kind kind_in_source(tl_step_kind kind) {
  return kind == TL_STEP_STAGED_MUL   ? TL_STEP_MUL
         : kind == TL_STEP_STAGED_ADD ? TL_STEP_ADD
         : kind == TL_STEP_SEND       ? TL_STEP_STORE
                                      : kind;
}

// A chain with a map needs a kernel of its own, which leaves out the steps that its source does not name.
static void audit_variant(const tl_variant* variant, const tl_program* chain) {
  static char source[1 << 16];
  if (variant) variant->write_source(variant, source, sizeof source);
  const uint64_t kinds = variant ? strtoull(strchr(strstr(source, "TL_STEP_KINDS"), ' '), NULL, 10) : 0;
  for (const tl_instruction* step = chain->steps; step < chain->steps + chain->length; step++) {
    CHECK(variant ? kinds >> kind_in_source(step->kind) & 1 : step->kind != TL_STEP_MAP);
    CHECK(step->kind != TL_STEP_MAP || strstr(source, tl_format("struct Map<%d>", step->which).s));
  }
}

// The last patch's partial result lies in the temporary. Parts that share out a tile's columns would share one.
static void audit_partial_folds(const audit* a, const tl_schedule* s, const tl_instruction* step) {
  const bool down = step->which >= TL_DOWN;
  const int patch_cols = step->b > 1 ? TL_PASS_COLS : s->tile_n;
  const int across = (s->n - 1) / s->tile_n * (int)step->b + (s->n - 1) % s->tile_n / patch_cols + 1;
  CHECK(down || (s->share == 0 && step->a == s->tile_n));
  audit_matrix(a, TEMPORARY, &step->operand, s->outer, s->inner, down ? tl_divide_up(s->m, TL_SLAB_ROWS) : s->m,
               down ? 1 : across);
}

static void audit_epilogue(const audit* a, const tl_gemm_params* params) {
  const tl_schedule* s = &params->gemm.schedule;
  const tl_program* chain = &params->gemm.chain;
  CHECK(params->slabs >= 1 && params->slabs <= TL_MAX_SLABS);
  for (const tl_instruction* step = chain->steps; step < chain->steps + chain->length; step++) {
    const bool is_q = step > chain->steps && step[-1].kind == TL_STEP_QUANTIZE;
    CHECK(!step->operand.data || step->operand.dtype <= TL_F32 || is_q);
    CHECK(!is_q || (strstr(a->action->launch.kernel, "gemm_64x") && step->operand.aligned && s->splits == 1));
    if (step->kind == TL_STEP_REDUCE) audit_partial_folds(a, s, step);
  }
  audit_chain(a, chain, s->outer, s->inner * s->heads, s->m, s->n);
  audit_variant(a->action->variant, chain);
}

void audit_lines(const audit* a, use how, const tl_operand* o, tl_dtype dtype, int64_t outer, int64_t inner) {
  const tl_matrix m = {o->data, o->outer, o->inner, o->line, 1, dtype};
  if (o->lines == 0 || o->width == 0) return;
  CHECK(((uintptr_t)o->data | (o->outer | o->inner | o->line) * tl_dtype_size(dtype)) % 16 == 0);
  audit_matrix(a, how, &m, outer, inner, o->lines, o->width);
}

static double terms_of(const tl_schedule* s, const tl_layout* l) {
  const double batches = s->offsets ? 1 : s->outer * s->inner;
  if (!s->pieces) return batches * s->m * s->n * s->k;
  return batches * l->nnz * l->block * l->block * (s->shape == TL_SHAPE_SAMPLED ? s->k : s->n);
}

// Where K is cut must follow from K alone.
static void audit_invariance(const audit* a, const tl_schedule* s) {
  const tl_gemm_call* g = &a->call->gemm;
  const int64_t terms = g->shape == TL_SHAPE_SPARSE_A ? 0 : g->shape == TL_SHAPE_K_GROUPS ? g->offsets->longest : s->k;
  CHECK(s->shape == g->shape && s->unsplit == 0 && s->splits == tl_most(tl_divide_up(terms, TL_MOST_TERMS), 1));
  for (int i = 0; i < s->piece_count; i++) CHECK(s->pieces[i].partial < 0 || s->k > TL_MOST_TERMS);
}

void audit_product(audit* a, const tl_gemm_params* params, tl_dtype loaded) {
  const tl_product* p = &params->gemm;
  const tl_schedule* s = &p->schedule;
  const tl_launch* launch = &a->action->launch;
  const tl_gemm_call* g = &a->call->gemm;
  const tile_list tiles = list_tiles(s, params->size);
  const int sharers = s->cluster_m * s->cluster_n;
  const bool in_cluster = s->merge == TL_MERGE_CLUSTER;
  CHECK(launch->cluster == sharers * (in_cluster ? s->splits : 1) &&
        (!in_cluster || s->scheduler == TL_SCHEDULER_NONE));
  CHECK(s->scheduler != TL_SCHEDULER_NONE || launch->grid == params->size * sharers);
  for (int i = 0; i < tiles.count; i++) CHECK(tiles.at[i].k_end - tiles.at[i].k_begin <= TL_MOST_TERMS);
  const int64_t slots = fill_slots(tiles);
  if (!in_cluster) audit_run(a, TEMPORARY, p->partials, slots * s->tile_m * s->tile_n * sizeof(float));
  if (s->merge != TL_MERGE_PASS) forget_slots();
  if (a->call->batch_invariant) audit_invariance(a, s);
  if (s->merge == TL_MERGE_GRID) {  // the parts wait for each other, so all run at once
    CHECK(s->scheduler == TL_SCHEDULER_STATIC && 2 + 4 * slots <= TL_COUNTERS);
    CHECK(s->unsplit * sharers % launch->grid == 0 && (params->size - s->unsplit) * sharers <= launch->grid);
    CHECK(launch->grid <= a->plan->card->clusters[sharers] * sharers);
  }
  if (s->shape == TL_SHAPE_SPARSE_A) {
    audit_sparse_tiles(p, tiles, a->call->inputs[g->sparse_b]->layout, g->reordered != g->sparse_b);
  } else {
    s->pieces ? audit_sparse_tiles(p, tiles, a->call->layout, false) : audit_dense_tiles(s, tiles);
  }
  audit_lines(a, READS, &p->a, loaded, s->outer, s->inner * s->heads);
  audit_lines(a, READS, &p->b, loaded, s->outer, s->inner * s->heads);
  audit_epilogue(a, params);
  const bool in_pairs = tl_is_fp8(g->dtype) && p->dtype == TL_BF16;
  CHECK(!in_pairs || s->k == (g->k + 1) / 2);
  a->terms += in_pairs && s->k ? terms_of(s, NULL) / s->k * g->k : terms_of(s, a->call->layout);
}

void audit_portable(audit* a) {
  const tl_gemm_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  CHECK(launch->block == TL_PORTABLE_THREADS && launch->shared == TL_PORTABLE_SHARED_BYTES);
  CHECK(p->gemm.schedule.tile_m == TL_PORTABLE_TILE && p->gemm.schedule.tile_n == TL_PORTABLE_TILE);
  CHECK(p->gemm.schedule.merge == TL_MERGE_PASS);
  audit_product(a, p, p->gemm.dtype);
}

void audit_apply(audit* a) {
  const tl_gemm_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  const tl_schedule* s = &p->gemm.schedule;
  CHECK(launch->grid == p->size && launch->block == 32 * TL_PASS_WARPS);
  CHECK(s->tile_m * s->tile_n == TL_PASS_WARPS * TL_SLAB_ROWS * TL_PASS_COLS);
  CHECK(launch->shared >= TL_PASS_WARPS * p->slabs * TL_SLAB_BYTES);
  audit_dense_tiles(s, list_tiles(s, p->size));
  audit_epilogue(a, p);
}

void audit_merge(audit* a) {
  const tl_gemm_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  const tl_schedule* s = &p->gemm.schedule;
  const int strips = s->tile_m / TL_SLAB_ROWS * tl_divide_up(s->tile_n, TL_PASS_COLS);
  CHECK(s->tile_m % TL_SLAB_ROWS == 0);
  CHECK(launch->grid == p->size * s->cluster_m * s->cluster_n * strips && launch->block == 32 * TL_PASS_WARPS);
  CHECK(launch->shared >= p->slabs * TL_SLAB_BYTES);
  merge_slots(list_tiles(s, p->size));
  audit_epilogue(a, p);
}

void audit_fold(audit* a) {
  const tl_folding* p = a->action->params;
  const int64_t outer = a->action->launch.grid / p->inner / tl_divide_up(p->lines, 32);
  CHECK(a->action->launch.block == 32 * TL_FOLDING_WARPS);
  audit_matrix(a, TEMPORARY, &p->partials, outer, p->offsets ? 1 : p->inner, p->count, p->lines);
  audit_matrix(a, WRITES, &p->result, outer, p->inner, 1, p->lines);
}

// What follows reads the copies before it waits.
void audit_vetting(audit* a) {
  const tl_vetting* v = a->action->params;
  int longest = 0;
  for (int i = 0; i < COUNT(v->lists); i++) {
    audit_run(a, READS, v->lists[i].given.at, v->lists[i].count * sizeof(int32_t));
    audit_run(a, TEMPORARY, v->lists[i].copy, v->lists[i].count * sizeof(int32_t));
    longest = tl_most(longest, v->lists[i].count);
  }
  audit_threads(a, longest);
  CHECK(!a->action->next->launch.early);
}

static int rows_of(const tl_cublas_matrix* m) { return m->turned ? m->width : m->lines; }
static int cols_of(const tl_cublas_matrix* m) { return m->turned ? m->lines : m->width; }

void audit_cublas(audit* a) {
  const tl_cublas_gemm* g = a->action->params;
  const tl_cublas_matrix *left = &g->operands[TL_CUBLAS_A], *right = left + 1, *d = &g->operands[TL_CUBLAS_D];
  CHECK(cols_of(left) == rows_of(right) && rows_of(left) == d->lines && cols_of(right) == d->width && !d->turned);
  for (int i = 0; i < TL_CUBLAS_OPERANDS; i++) {
    const tl_cublas_matrix* m = &g->operands[i];
    CHECK(m->line >= m->width && (m->dtype <= TL_F32 || (tl_is_fp8(m->dtype) && i <= TL_CUBLAS_B && m->turned == i)));
    audit_matrix(a, i == TL_CUBLAS_D || i == TL_CUBLAS_KEPT ? WRITES : READS,
                 &(tl_matrix){m->data, 0, m->batch, m->line, 1, m->dtype}, 1, g->batches, m->lines, m->width);
  }
  a->terms += (double)g->batches * d->lines * d->width * cols_of(left);
}

static void audit_running(const audit* a, const tl_running* r) {
  CHECK(r->x.dtype == TL_EXPECTED);
  audit_matrix(a, TEMPORARY, &r->x, r->outer, r->inner, r->m, r->n);
}

void audit_reference_product(audit* a) {
  const tl_reference_product* p = a->action->params;
  const tl_running* r = &p->running;
  audit_running(a, r);
  if (a->call->layout) {
    a->terms = a->call->flops / 2;  // the layout itself bounds its loops
    return;
  }
  if (!a->call->gemm.gather) audit_matrix(a, READS, &p->a, r->outer, r->inner, r->m, p->k);
  audit_matrix(a, READS, &p->b, r->outer, r->inner, p->k, r->n);
  const int64_t rows = r->rows ? r->rows[1] - r->rows[0] : r->m, terms = p->terms ? p->terms[1] - p->terms[0] : p->k;
  a->terms += (double)r->outer * r->inner * rows * r->n * terms;
}

void audit_reference_step(audit* a) {
  const tl_reference_chain* c = a->action->params;
  const tl_running* r = &c->running;
  audit_running(a, r);
  const tl_instruction* step = &c->chain.steps[c->step];
  const int64_t each = step->kind != TL_STEP_REDUCE ? (int64_t)r->m * r->n : step->which >= TL_DOWN ? r->n : r->m;
  audit_threads(a, r->outer * r->inner * each);
  if (c->step == 0 && !r->x.blocked) {
    audit_chain(a, &c->chain, r->outer, r->inner, r->m, r->n << tl_is_gate(c->chain.steps->kind));
  }
}
