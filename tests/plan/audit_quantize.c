// The launches that make FP8 and undo it.
#include <string.h>

#include "audit.h"
#include "reference/quantize.h"

static void audit_tensors(const audit* a, const tl_quantize_params* p, int64_t scales) {
  audit_run(a, READS, p->x, p->count * tl_dtype_size(p->x_dtype));
  audit_run(a, WRITES, p->q, p->count * tl_dtype_size(p->q_dtype));
  audit_run(a, WRITES, p->scales, scales * tl_dtype_size(p->scale_dtype));
}

// A team holds all of a run or a square.
void audit_quantize(audit* a) {
  const tl_quantize_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  const int held = TL_QUANTIZE_HELD_BYTES / tl_dtype_size(p->x_dtype) << p->team_shift;
  audit_tensors(a, p, p->per == TL_PER_TENSOR ? 1 : p->regions);
  audit_threads(a, p->regions << p->team_shift);
  CHECK(p->per < TL_PER_RUN ? p->regions == tl_divide_up(p->count, p->cols)
                            : held >= (p->per == TL_PER_RUN ? 128 : 128 * 128));
  CHECK(strstr(launch->kernel, "ragged") || ((uintptr_t)p->x % 16 == 0 && p->cols % TL_QUANTIZE_VECTOR == 0));
}

void audit_reference_quantize(audit* a) {
  const tl_quantize_reference* r = a->action->params;
  audit_tensors(a, &r->common, r->common.regions);
  audit_threads(a, tl_quantize_items(r));
  if (r->pass == 0) audit_run(a, TEMPORARY, r->of_rows, tl_quantize_items(r) * sizeof(tl_expected));
}

void audit_dequantize(audit* a) {
  const tl_dequantize_params* p = a->action->params;
  const tl_matrix *q = &p->q, *s = &p->scales.matrix;
  const int64_t outer = p->vectors / tl_divide_up(p->cols, TL_QUANTIZE_VECTOR) / p->rows / p->inner;
  const int64_t rows = ((p->rows - 1) >> p->scales.row_shift) + 1, cols = ((p->cols - 1) >> p->scales.col_shift) + 1;
  audit_threads(a, p->vectors);
  audit_memory(a, READS, q->data, q->dtype, 4, (int64_t[]){outer, p->inner, p->rows, p->cols},
               (int64_t[]){q->outer, q->inner, q->row, q->col});
  audit_memory(a, READS, s->data, s->dtype, 4, (int64_t[]){s->data ? outer : 0, p->inner, rows, cols},
               (int64_t[]){s->outer, s->inner, s->row, s->col});
  audit_run(a, WRITES, p->result, outer * p->inner * p->rows * p->cols * tl_dtype_size(p->dtype));
}
