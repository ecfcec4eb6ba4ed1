// randn, rand, randint and arange.
#include <math.h>

#include "ops/request.h"
#include "ops/vet.h"

static int vet_scale(const char* op, const tl_tensor* t, double scale) {
  if (tl_is_float(t->dtype) || fmod(scale, 1) == 0) return 0;
  return tl_fail("%s: scale is %s, which needs a float dtype", op, tl_number_text(scale).s);
}

static int vet_integers(const tl_random_options* o, const tl_tensor* t, double scale) {
  if (o->lo < INT32_MIN || o->lo > INT32_MAX) {
    return tl_fail("randint: lo must be a whole number from %d to %d, got %lld", INT32_MIN, INT32_MAX,
                   (long long)o->lo);
  }
  if (o->hi <= o->lo || o->hi > 1LL << 31) {
    return tl_fail("randint: hi, which is excluded, must be a whole number from %lld to %lld, got %lld",
                   (long long)o->lo + 1, 1LL << 31, (long long)o->hi);
  }
  return vet_scale("randint", t, scale);
}

static int vet_count(const tl_tensor* t, double scale) {
  const double last = fabs(scale) * (double)(tl_count_of(t) - 1), most = t->dtype == TL_I32 ? INT32_MAX : 0x1p53;
  if (tl_is_float(t->dtype) || last <= most) return vet_scale("arange", t, scale);
  return tl_fail("arange: the last element would be %.0f, and %s can count to %.0f", last, tl_dtype_name(t), most);
}

int tl_request_random(tl_request* r, const char* name, const tl_tensor* t, const tl_random_options* o) {
  static const char* const NAMES[] = {"randn", "rand", "randint", "arange", NULL};  // by tl_distribution
  static const tl_random_options NONE;
  if (!o) o = &NONE;
  int which = 0;
  TL_TRY(tl_pick("random", "the name", name ? name : "", NAMES, &which));
  const char* op = NAMES[which];
  TL_TRY(tl_vet_dense(op, "t", t));
  if (!tl_is_contiguous(t)) return tl_fail("%s: the tensor must be row-major", op);
  tl_draw draw = {which, (uint64_t)o->seed, (uint64_t)o->stream, .scale = o->scale ? *o->scale : 1};
  if (!isfinite(draw.scale))
    return tl_fail("%s: scale must be a finite number, got %s", op, tl_number_text(draw.scale).s);
  if (which == TL_DRAW_INTEGER) {
    TL_TRY(vet_integers(o, t, draw.scale));
    draw.low = (double)o->lo, draw.high = (double)o->hi - 1;
  } else if (which == TL_DRAW_COUNT) {
    TL_TRY(vet_count(t, draw.scale));
  } else if (!tl_is_float(t->dtype)) {
    return tl_fail("%s: dtype is %s, not a float; T.randint draws integers", op, tl_dtype_name(t));
  }
  if (which == TL_DRAW_UNIFORM) draw.high = 1 - ldexp(1, -tl_dtypes[t->dtype].digits);  // or rounding could give 1

  tl_call* call = tl_add_call(r, TL_DRAW, op, t->device);
  call->draw = draw, call->bytes = tl_bytes_of(t);
  call->outputs[call->output_count++] = t;
  tl_add_result(r, t);
  return 0;
}
