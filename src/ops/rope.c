// rope: from its arguments to a call.
#include "ops/operands.h"
#include "ops/positions.h"

static const char* const OP = "rope";

static int bind_tables(tl_call* call, const tl_tensor* cos, const tl_tensor* sin) {
  const tl_tensor* x = call->inputs[0];
  TL_TRY(tl_vet_rows(OP, "cos", cos, 0));
  TL_TRY(tl_vet_rows(OP, "sin", sin, 0));
  const long long most = x->shape[x->rank - 1] / 2;
  if (cos->rank != 2 || cos->shape[1] > most) {
    return tl_fail("%s: cos has the shape %s; for x %s it must be (positions, pairs), with at most %lld pairs", OP,
                   tl_shape_text(cos).s, tl_shape_text(x).s, most);
  }
  const tl_dims dims = tl_dims_of(cos);
  TL_TRY(tl_vet_device(call, "cos", cos));
  TL_TRY(tl_vet_shaped(call, "sin", sin, &dims, "that of cos"));
  tl_add_input(call, cos);
  tl_add_input(call, sin);
  return 0;
}

// Gives how many rows of the tables are read.
static int bind_positions(tl_call* call, const tl_positions* positions, int64_t* read) {
  const tl_dims rows = tl_leading(tl_dims_of(call->inputs[0]), 1);
  const long long table_rows = call->inputs[1]->shape[0], length = tl_from_end(&rows, 0);
  if (!positions) {
    call->rope.positions = (tl_bound_positions){NULL, "positions", -1}, *read = length;
    if (length <= table_rows) return 0;
    return tl_fail("%s: x has %lld rows and the tables only %lld; give longer tables, or positions", OP, length,
                   table_rows);
  }
  const tl_dims own = tl_positions_dims(positions);
  if (own.rank > rows.rank || !tl_broadcasts_to(&own, &rows)) {
    return tl_fail("%s: positions has the shape %s, which does not broadcast to x's rows, %s", OP, tl_dims_text(own).s,
                   tl_dims_text(rows).s);
  }
  TL_TRY(tl_bind_gather(call, "positions", positions, table_rows, &call->rope.positions));
  *read = tl_positions_reach(positions, table_rows);
  return *read < 0 ? -1 : 0;
}

int tl_request_rope(tl_request* r, const tl_tensor* x, const tl_tensor* cos, const tl_tensor* sin,
                    const tl_rope_options* o) {
  static const tl_rope_options NONE;
  if (!o) o = &NONE;
  TL_TRY(tl_vet_rows(OP, "x", x, 2));
  const tl_dims dims = tl_dims_of(x), rows = tl_leading(dims, 1);
  int64_t read = 0;
  tl_call* call = tl_add_call(r, TL_ROPE, OP, x->device);
  call->rope = (tl_rope_call){.interleaved = o->interleaved, .inverse = o->inverse};
  tl_add_input(call, x);
  TL_TRY(bind_tables(call, cos, sin));
  TL_TRY(bind_positions(call, o->positions, &read));
  TL_TRY(tl_add_output(r, call, &dims, x->dtype, o->out, o->dtype));
  TL_TRY(tl_refuse_overlap(call, 1, "x"));

  const double pairs = (double)cos->shape[1], turned = 2 * pairs * (double)tl_dims_count(&rows);
  const double skipped = tl_same(x, call->outputs[0]) ? tl_bytes_of(x) - turned * tl_dtype_size(x->dtype) : 0;
  call->flops = 3 * turned;
  call->bytes +=
      tl_bytes_of(x) - 2 * skipped + (double)read * pairs * (tl_dtype_size(cos->dtype) + tl_dtype_size(sin->dtype));
  return tl_take_wishes(call, o->backend, NULL);
}
