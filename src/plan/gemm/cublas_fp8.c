// An FP8 product as cuBLASLt takes it: K-major operands, and scales in one of its few arrangements.
#include "abi/cublas.h"
#include "plan/gemm/backends.h"
#include "plan/gemm/fp8.h"
#include "plan/glue.h"

static void choose_scalings(const tl_problem* p, int16_t scalings[2]) {
  const int a = tl_scaling_of(p, 0), b = tl_scaling_of(p, 1);
  scalings[0] = scalings[1] = (a | b) & TL_SCALED_ALONG_K ? TL_CUBLAS_BY_RUN
                              : a | b                     ? TL_CUBLAS_BY_LINE
                                                          : TL_CUBLAS_SCALAR;
  if (scalings[0] == TL_CUBLAS_BY_RUN && !(a & b & TL_SCALED_BY_LINE))
    scalings[!(b & TL_SCALED_BY_LINE)] = TL_CUBLAS_BY_SQUARE;
}

const char* tl_why_not_cublas_fp8(const tl_call* call, const tl_card* card) {
  const tl_gemm_call* g = &call->gemm;
  tl_problem p;
  tl_first_problem(call, &p);
  const bool in_blocks = (tl_scaling_of(&p, 0) | tl_scaling_of(&p, 1)) & TL_SCALED_ALONG_K;
  if (card->capability < 89) return "this card has no FP8";
  if (g->dtype == TL_E5M2 && g->b_dtype == TL_E5M2) return "it cannot multiply e5m2 by e5m2";
  if (tl_dims_count(&g->batch) > 1 || g->offsets) return "it takes FP8 only without batches or groups";
  if (g->n % 16 || g->k % 16 || g->k == 0) return "in FP8 it needs N and K to be multiples of 16";
  return in_blocks && (g->m % 4 || g->k % TL_SCALE_BLOCK)
             ? "with blocks of scales it needs M and K to be multiples of 4 and 128"
             : NULL;
}

// `m` has a row for each line.
static int make_k_major(tl_plan* plan, tl_matrix* m, int64_t lines, int64_t depth) {
  return tl_is_row_major(m, lines, depth) && tl_lines_aligned(m, m->row) ? 0
                                                                         : tl_pack_matrix(plan, m, 1, 1, lines, depth);
}

// `s` has a row for each line or run of them. A scale for a run is repeated if each line needs one.
static int arrange_scales(tl_plan* plan, tl_scales s, int lines, int depth, int scaling, tl_cublas_matrix* arranged) {
  const tl_matrix* m = &s.matrix;
  const bool by_square = scaling == TL_CUBLAS_BY_SQUARE, repeats = !by_square && m->row && s.row_shift;
  const int64_t stages = scaling >= TL_CUBLAS_BY_RUN ? depth / TL_SCALE_BLOCK : 1, pitch = tl_round_up(stages, 4);
  const int64_t count = scaling == TL_CUBLAS_SCALAR ? 1 : by_square ? tl_divide_up(lines, TL_SCALE_BLOCK) : lines;
  const int64_t apart[] = {by_square ? pitch : 1, by_square ? 1 : count}, size = count * (by_square ? pitch : stages);
  const bool lies_so = (count == 1 || m->row == apart[0]) && (stages == 1 || m->col == apart[1]);
  *arranged = (tl_cublas_matrix){m->data, .line = size, .lines = 1, .width = (int32_t)size, .dtype = TL_F32};
  if (m->data && lies_so && !repeats && (uintptr_t)m->data % 16 == 0 && (!by_square || stages == pitch)) return 0;
  arranged->data = tl_plan_temporary(plan, TL_F32, (tl_dims){1, {size}}).data;
  const int64_t run = repeats ? TL_SCALE_BLOCK : 1;
  for (int64_t first = 0, runs = count / run; first < count; first += runs * run, runs = 1) {
    const tl_tensor from = {tl_moved(*m, first / run * m->row).data,
                            TL_F32,
                            TL_GPU,
                            3,
                            .shape = {runs, tl_least(run, count - first), stages},
                            .strides = {m->row, 0, m->col}};
    tl_tensor to = from;
    to.data = arranged->data + first * apart[0] * sizeof(float), to.strides[0] = run * apart[0],
    to.strides[1] = apart[0], to.strides[2] = apart[1];
    TL_TRY(tl_plan_copy(plan, &to, m->data ? &from : NULL, 1));
  }
  return 0;
}

int tl_arrange_cublas_fp8(tl_plan* plan, tl_problem* p, tl_cublas_gemm* g) {
  tl_matrix columns = tl_transposed(p->b);
  TL_TRY(make_k_major(plan, &p->a, p->m, p->k));
  TL_TRY(make_k_major(plan, &columns, p->n, p->k));
  p->b = tl_transposed(columns);
  choose_scalings(p, g->scalings);
  g->fast = p->fast && g->scalings[0] < TL_CUBLAS_BY_RUN;
  TL_TRY(arrange_scales(plan, p->scales[0], p->m, p->k, g->scalings[0], &g->operands[TL_CUBLAS_A_SCALES]));
  return arrange_scales(plan, tl_scales_by_lines(p, 1), p->n, p->k, g->scalings[1], &g->operands[TL_CUBLAS_B_SCALES]);
}
