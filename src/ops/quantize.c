// quantize and dequantize, and the rules of scales.
#include <math.h>
#include <string.h>

#include "ops/operands.h"
#include "ops/scales.h"

static int read_per(const char* op, const tl_per_option* given, tl_per* per) {
  static const char* const WORDS[] = {"tensor", "row", NULL};
  int place = TL_PER_TENSOR;
  if (given->word || (given->rows == 0 && given->cols == 0)) {
    if (tl_pick(op, "per", given->word, WORDS, &place) == 0) return *per = place, 0;
  } else if (given->cols == TL_SCALE_BLOCK && (given->rows == 1 || given->rows == TL_SCALE_BLOCK)) {
    return *per = given->rows == 1 ? TL_PER_RUN : TL_PER_SQUARE, 0;
  }
  const tl_text shown = given->word ? tl_format("\"%s\"", given->word)
                                    : tl_format("{ %lld, %lld }", (long long)given->rows, (long long)given->cols);
  return tl_fail("%s: per must be \"tensor\", \"row\", { 1, 128 } or { 128, 128 }, got %s", op, shown.s);
}

int tl_read_quantizing(const char* op, const tl_quantize_options* o, tl_quantize_call* how) {
  static const char* const FORMATS[] = {"e4m3", "e5m2", NULL};
  int format = 0;
  TL_TRY(tl_pick(op, "dtype", o->dtype, FORMATS, &format));
  *how = (tl_quantize_call){.format = TL_E4M3 + format, .power_of_two = o->power_of_two};
  return read_per(op, &o->per, &how->per);
}

tl_dims tl_scale_dims(tl_dims dims, tl_per per) {
  if (per == TL_PER_TENSOR) return (tl_dims){2, {1, 1}};
  if (dims.rank == 0) return dims;
  int64_t* last = &dims.at[dims.rank - 1];
  *last = per == TL_PER_ROW ? 1 : tl_divide_up(*last, TL_SCALE_BLOCK);
  if (per == TL_PER_SQUARE && dims.rank > 1) last[-1] = tl_divide_up(last[-1], TL_SCALE_BLOCK);
  return dims;
}

int tl_request_quantize(tl_request* r, const tl_tensor* x, const tl_quantize_options* o) {
  static const tl_quantize_options NONE;
  if (!o) o = &NONE;
  TL_TRY(tl_vet_rows("quantize", "x", x, 0));
  tl_call* call = tl_add_call(r, TL_QUANTIZE, "quantize", x->device);
  TL_TRY(tl_read_quantizing(call->name, o, &call->quantize));
  const tl_dims dims = tl_dims_of(x), scales = tl_scale_dims(dims, call->quantize.per);
  tl_add_input(call, x);
  call->flops = 2 * (double)tl_count_of(x), call->bytes = tl_bytes_of(x);
  TL_TRY(tl_add_new_output(r, call, &dims, call->quantize.format));
  TL_TRY(tl_add_new_output(r, call, &scales, TL_F32));
  return tl_take_wishes(call, o->backend, NULL);
}

static int vet_fp8(const char* op, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_dense(op, name, t));
  if (tl_is_fp8(t->dtype)) return 0;
  return tl_fail("%s: %s is %s; it must be e4m3 or e5m2, as T.quantize gives", op, name, tl_dtype_name(t));
}

// The sizes that would do along an axis, as text.
static tl_text sizes_for(int64_t size, bool is_summed) {
  const long long blocks = tl_divide_up(size, TL_SCALE_BLOCK);
  tl_text text = tl_format("1");
  if (blocks > 1) tl_append_text(text.s, sizeof text.s, " or %lld", blocks);
  if (size > 1 && !is_summed) tl_append_text(text.s, sizeof text.s, " or %lld", (long long)size);
  return text;
}

int tl_bind_scales(tl_call* call, const char* name, const tl_tensor* scales, const tl_tensor* of, int summed,
                   tl_bound_scales* bound) {
  *bound = (tl_bound_scales){.input = -1};
  if (!scales) return 0;
  TL_TRY(tl_vet_rows(call->name, name, scales, 0));
  TL_TRY(tl_vet_device(call, name, scales));
  const tl_dims own = tl_dims_of(scales), dims = tl_dims_of(of), batch = tl_leading(own, 2),
                wanted = tl_leading(dims, 2);
  bool fits = tl_broadcasts_to(&batch, &wanted) && batch.rank <= wanted.rank;
  for (int from_end = 0; from_end < 2; from_end++) {
    const int64_t size = tl_from_end(&dims, from_end), count = tl_from_end(&own, from_end);
    const bool in_blocks = count == 1 || count == tl_divide_up(size, TL_SCALE_BLOCK);
    fits &= in_blocks || (count == size && summed != -1 - from_end);
    bound->shifts[1 - from_end] = in_blocks ? TL_SCALE_SHIFT : 0;
  }
  if (fits) return bound->input = (int16_t)tl_add_input(call, scales), 0;
  return tl_fail("%s: %s has the shape %s; for %s it must be (%s, %s)%s", call->name, name, tl_dims_text(own).s,
                 tl_dims_text(dims).s, sizes_for(tl_from_end(&dims, 1), summed == -2).s,
                 sizes_for(tl_from_end(&dims, 0), summed == -1).s,
                 wanted.rank ? tl_format(", after axes that broadcast to %s", tl_dims_text(wanted).s).s : "");
}

int tl_request_dequantize(tl_request* r, const tl_tensor* q, const tl_tensor* scale, const tl_dequantize_options* o) {
  static const tl_dequantize_options NONE;
  if (!o) o = &NONE;
  TL_TRY(vet_fp8("dequantize", "q", q));
  TL_TRY(tl_vet_dense("dequantize", "scale", scale));
  const tl_dims dims = tl_dims_of(q);
  if (tl_most(tl_from_end(&dims, 0), tl_from_end(&dims, 1)) > INT32_MAX) {
    return tl_fail("dequantize: q has the shape %s; its last two sizes must be below 2^31", tl_dims_text(dims).s);
  }
  tl_call* call = tl_add_call(r, TL_DEQUANTIZE, "dequantize", q->device);
  tl_add_input(call, q);
  TL_TRY(tl_bind_scales(call, "scale", scale, q, 0, &call->scales));
  call->flops = (double)tl_count_of(q), call->bytes = tl_bytes_of(q) + tl_bytes_of(scale);
  TL_TRY(tl_add_output(r, call, &dims, TL_BF16, o->out, o->dtype));
  TL_TRY(tl_refuse_overlap(call, 0, NULL));
  return tl_take_wishes(call, o->backend, NULL);
}
