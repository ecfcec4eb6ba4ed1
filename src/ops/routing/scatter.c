// index_add and index_copy: row i of src is added to, or replaces, row positions[i] of out.
#include "ops/operands.h"
#include "ops/positions.h"

static int vet(const char* op, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src) {
  TL_TRY(tl_vet_dense(op, "out", out));
  TL_TRY(tl_vet_dense(op, "src", src));
  if (!positions) return tl_fail("%s: expected positions, got NULL", op);
  const tl_tensor* held = positions->tensor;
  if (held && (held->rank != 1 || tl_is_float(held->dtype))) {
    return tl_fail("%s: positions must be i32 or i64 with one axis, got %s %s", op, tl_dtype_name(held),
                   tl_shape_text(held).s);
  }
  if (out->rank == 0) return tl_fail("%s: out has no axes, and needs rows for the positions to name", op);
  const tl_dims own = tl_dims_of(src);
  tl_dims wanted = tl_dims_of(out);
  wanted.at[0] = positions->count;
  if (!tl_dims_equal(&own, &wanted)) {
    return tl_fail("%s: src has the shape %s; %lld positions into out %s need %s", op, tl_dims_text(own).s,
                   (long long)positions->count, tl_shape_text(out).s, tl_dims_text(wanted).s);
  }
  if (src->device != out->device) {
    return tl_fail("%s: out is on the %s and src on the %s", op, tl_device_name(out->device),
                   tl_device_name(src->device));
  }
  if (tl_is_float(src->dtype) && !tl_is_float(out->dtype)) {
    return tl_fail("%s: src is %s, which out, of %s, cannot hold", op, tl_dtype_name(src), tl_dtype_name(out));
  }
  if (tl_overlaps(out, src)) return tl_fail("%s: src overlaps out; pass src:clone()", op);
  return tl_vet_writable(op, "out", out);
}

static tl_call* start(tl_request* r, tl_family family, const char* op, const tl_tensor* out, const tl_tensor* src) {
  tl_call* call = tl_add_call(r, family, op, out->device);
  tl_add_input(call, out);
  tl_add_input(call, src);
  call->outputs[call->output_count++] = out;
  tl_add_result(r, out);
  return call;
}

// Counts `passes` over the rows of out that are named.
static int count_named_rows(tl_call* call, const tl_positions* positions, double passes) {
  const tl_tensor* out = call->outputs[0];
  const int64_t named = tl_positions_reach(positions, out->shape[0]);
  call->bytes += passes * tl_bytes_of(out) / (double)tl_most(out->shape[0], 1) * (double)named;
  return named < 0 ? -1 : 0;
}

// The host sorts the positions that it sees, so the kernel does not read their tensor.
int tl_request_index_add(tl_request* r, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src) {
  TL_TRY(vet("index_add", out, positions, src));
  tl_call* call = start(r, TL_INDEX_ADD, "index_add", out, src);
  call->positions = (tl_bound_positions){positions, "positions", -1};
  TL_TRY(positions->unseen ? tl_bind_gather(call, "positions", positions, out->shape[0], &call->positions)
                           : tl_vet_gather(call->name, "positions", positions, out->shape[0]));
  TL_TRY(tl_refuse_overlap(call, 1, NULL));
  call->flops = (double)tl_count_of(src), call->bytes += tl_bytes_of(src);
  return count_named_rows(call, positions, 2);
}

int tl_request_index_copy(tl_request* r, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src) {
  TL_TRY(vet("index_copy", out, positions, src));
  tl_call* call = start(r, TL_MOVE, "index_copy", out, src);
  call->move = (tl_move_call){.scatters = true};
  TL_TRY(tl_bind_gather(call, "positions", positions, out->shape[0], &call->move.positions));
  TL_TRY(tl_refuse_overlap(call, 1, NULL));
  return count_named_rows(call, positions, 1 + (double)tl_dtype_size(src->dtype) / tl_dtype_size(out->dtype));
}
