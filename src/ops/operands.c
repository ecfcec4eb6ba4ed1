#include "ops/operands.h"

int tl_vet_rows(const char* op, const char* name, const tl_tensor* t, int least_rank) {
  TL_TRY(tl_vet_dense(op, name, t));
  TL_TRY(tl_vet_float(op, name, t));
  if (t->rank >= least_rank) return 0;
  return tl_fail("%s: %s has the shape %s; it needs at least %d ax%ss", op, name, tl_shape_text(t).s, least_rank,
                 least_rank == 1 ? "i" : "e");
}

int tl_vet_shaped(const tl_call* call, const char* name, const tl_tensor* t, const tl_dims* dims, const char* why) {
  TL_TRY(tl_vet_dense(call->name, name, t));
  const tl_dims own = tl_dims_of(t);
  if (tl_dims_equal(&own, dims)) return tl_vet_device(call, name, t);
  return tl_fail("%s: %s has the shape %s; it must be %s, %s", call->name, name, tl_dims_text(own).s,
                 tl_dims_text(*dims).s, why);
}

int tl_bind_float(tl_call* call, const char* name, const tl_tensor* t, const tl_dims* dims, const char* why,
                  int8_t* place) {
  *place = -1;
  if (!t) return 0;
  TL_TRY(tl_vet_shaped(call, name, t, dims, why));
  TL_TRY(tl_vet_float(call->name, name, t));
  *place = (int8_t)tl_add_input(call, t), call->bytes += tl_bytes_of(t);
  return 0;
}

static int add(tl_request* r, tl_call* call, const tl_tensor* out) {
  if (!out) return -1;
  call->outputs[call->output_count++] = out, call->bytes += tl_bytes_of(out);
  tl_add_result(r, out);
  return 0;
}

int tl_add_new_output(tl_request* r, tl_call* call, const tl_dims* dims, tl_dtype dtype) {
  return add(r, call, tl_add_tensor(r, call->name, dims, dtype, call->device, NULL));
}

int tl_add_output(tl_request* r, tl_call* call, const tl_dims* dims, tl_dtype by_default, const tl_tensor* out,
                  const char* dtype_name) {
  int dtype = (int)by_default;
  TL_TRY(tl_pick_dtype(call->name, "dtype", dtype_name, tl_is_float(by_default), &dtype));
  if (!out) return tl_add_new_output(r, call, dims, dtype);
  TL_TRY(tl_vet_shaped(call, "out", out, dims, "that of the result"));
  if (tl_is_float(by_default)) TL_TRY(tl_vet_float(call->name, "out", out));
  if (dtype_name && dtype != (int)out->dtype) {
    return tl_fail("%s: dtype is %s, but out is %s", call->name, dtype_name, tl_dtype_name(out));
  }
  TL_TRY(tl_vet_writable(call->name, "out", out));
  return add(r, call, out);
}

int tl_refuse_overlap(const tl_call* call, int in_place, const char* names) {
  const tl_tensor* out = call->outputs[0];
  for (int i = 0; i < call->input_count; i++) {
    if ((i < in_place && tl_same(call->inputs[i], out)) || !tl_overlaps(call->inputs[i], out)) continue;
    if (!names) return tl_fail("%s: out overlaps an input; it must lie apart from them all", call->name);
    return tl_fail("%s: out overlaps an input; it must be %s itself, or lie apart", call->name, names);
  }
  return 0;
}
