// The operands of an op on rows, as its kernels and its reference see them.
#include "plan/rows/rows.h"

// Whether an axis carries on where the last one so far steps, in every operand.
static bool continues(const tl_rows* rows, const tl_row_binding* bindings, int count, int from_end, int64_t size) {
  for (const tl_row_binding* b = bindings; b < bindings + count; b++) {
    if (b->tensor && b->operand->strides[rows->rank - 1] != size * tl_stride_from_end(b->tensor, from_end))
      return false;
  }
  return true;
}

tl_rows tl_line_up(const tl_dims* dims, const tl_row_binding* bindings, int count) {
  tl_rows rows = {.shape = {1}, .count = 1, .columns = tl_from_end(dims, 0)};
  for (const tl_row_binding* b = bindings; b < bindings + count; b++) {
    const tl_tensor* t = b->tensor;
    *b->operand =
        t ? (tl_row_operand){t->data, t->dtype,
                             .column_stride = t->rank > 0 && tl_has_dense_rows(t) ? 1 : tl_stride_from_end(t, 0)}
          : (tl_row_operand){0};
  }
  for (int from_end = dims->rank - 1; from_end > 0; from_end--) {
    const int64_t size = tl_from_end(dims, from_end);
    if (size == 1) continue;
    if (rows.rank == 0 || !continues(&rows, bindings, count, from_end, size)) rows.shape[rows.rank++] = 1;
    rows.shape[rows.rank - 1] *= size, rows.count *= size;
    for (const tl_row_binding* b = bindings; b < bindings + count; b++) {
      if (b->tensor) b->operand->strides[rows.rank - 1] = tl_stride_from_end(b->tensor, from_end);
    }
  }
  if (rows.rank == 0 || rows.count == 0) rows.rank = 1, rows.shape[0] = rows.count;
  return rows;
}

int64_t tl_longest_lead(const tl_tensor* t, int64_t alignment) {
  int64_t period = alignment;
  for (int axis = 0; axis < t->rank - 1; axis++) {
    while (t->shape[axis] > 1 && t->strides[axis] % period != 0) period /= 2;
  }
  return alignment - period + (int64_t)((uintptr_t)t->data / tl_dtype_size(t->dtype) % period);
}

int tl_plan_dense_rows(tl_plan* plan, tl_tensor* t, tl_dtype dtype) {
  return t->dtype == dtype && tl_has_dense_rows(t) ? 0 : tl_plan_clone(plan, t, dtype, t);
}

tl_launch tl_reference_row_launch(const char* kernel, const tl_rows* rows) {
  return (tl_launch){"reference/rows", kernel, .grid = tl_least(rows->count, 65536),
                     .block = rows->columns <= 1024 ? 32 : TL_GLUE_THREADS};
}

const char* tl_row_refusal(const tl_call* call, const tl_card* card, tl_backend backend) {
  if (call->inputs[0]->dtype == TL_F64 || call->outputs[0]->dtype == TL_F64) {
    return "the kernels take bf16, f16 and f32; only backend = \"reference\" takes f64";
  }
  return backend == TL_HOPPER && card->capability < 90 ? "it needs compute capability 9.0" : NULL;
}
