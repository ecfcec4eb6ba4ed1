// How much of a chain cuBLASLt can run itself: a scalar's mul, a matrix's add and a bias, and then relu or gelu_tanh,
// the second with its input kept.
#include "abi/cublas.h"
#include "core/dtype.h"
#include "plan/gemm/backends.h"

bool tl_is_row_major(const tl_matrix* m, int64_t rows, int64_t cols) {
  return (m->col == 1 || cols == 1) && (m->row >= cols || rows == 1);
}

static bool is_scaling(const tl_instruction* step, bool plain) {
  const tl_matrix* m = &step->operand;
  if (step->kind == TL_STEP_AFFINE) return step->b == 0 && step->a != 0;
  return !plain && step->kind == TL_STEP_MUL && (m->row | m->col | m->inner | m->outer) == 0;
}

// `written` is the dtype that cuBLASLt will write.
static tl_fusion longest_start(const tl_problem* p, tl_dtype written, bool plain) {
  tl_fusion fused = {0, -1, -1, -1, -1, .activation = TL_CUBLAS_LINEAR};
  for (const tl_instruction* step = p->program.steps;; step++, fused.count++) {
    const tl_matrix* m = &step->operand;
    const bool rows = m->data && m->dtype == written && m->col == 1, adds = step->kind == TL_STEP_ADD && rows;
    const bool whole_matrix = rows && m->row >= p->n && p->shape != TL_SHAPE_TRIANGLE;
    const bool before_gelu = fused.count + 1 < p->program.length && step[1].kind == TL_STEP_GELU_TANH;
    if (fused.count == 0 && is_scaling(step, plain)) {
      fused.alpha = fused.count;
    } else if (adds && fused.bias < 0 && !step->weight && step->a == 1 && m->row == 0 && tl_matrix_aligned(m) &&
               !(plain && m->inner)) {
      fused.bias = fused.count;
    } else if (adds && fused.addend < 0 && whole_matrix && !(step->weight && (plain || step->a != 1))) {
      fused.addend = fused.count;
    } else if (!plain && step->kind == TL_STEP_STORE && before_gelu && whole_matrix && m->row % 8 == 0 &&
               tl_matrix_aligned(m)) {
      fused.kept = fused.count;
    } else {
      fused.activation = step->kind == TL_STEP_RELU        ? TL_CUBLAS_RELU
                         : step->kind == TL_STEP_GELU_TANH ? TL_CUBLAS_GELU
                                                           : TL_CUBLAS_LINEAR;
      fused.count += fused.activation != TL_CUBLAS_LINEAR;
      return fused;
    }
  }
}

static tl_fusion whole_chain(tl_problem* p, bool plain) {
  const tl_matrix* result = tl_result_of(p);
  tl_fusion fused = longest_start(p, result->dtype, plain);
  const bool has_epilogue = fused.bias >= 0 || fused.activation != TL_CUBLAS_LINEAR;
  fused.whole = fused.count == p->program.length - 1 && p->shape != TL_SHAPE_TRIANGLE &&
                p->program.steps[fused.count].kind == TL_STEP_STORE && tl_is_row_major(result, p->m, p->n) &&
                (result->dtype == tl_usual_result(p->a.dtype) || (result->dtype == TL_F32 && !has_epilogue));
  return fused;
}

tl_fusion tl_fuse(const tl_problem* p, bool plain) {
  tl_problem either_way = *p;
  tl_fusion fused = whole_chain(&either_way, plain);
  if (fused.whole) return fused;
  tl_transpose_problem(&either_way);
  fused = whole_chain(&either_way, plain), fused.turned = true;
  const bool groups_misalign_it = p->offsets && (fused.bias >= 0 || fused.kept >= 0);
  const bool misaligns = groups_misalign_it || (tl_is_fp8(p->a.dtype) && p->m % 16);
  return fused.whole && !misaligns ? fused : longest_start(p, tl_usual_result(p->a.dtype), plain);
}
