// take: the rows of x that positions name, or weighted sums of them.
#include "ops/operands.h"
#include "ops/positions.h"

static const char* const OP = "take";

static int bind_weights(tl_call* call, const tl_tensor* weights, const tl_dims* places) {
  int8_t place = 0;
  if (!weights) return 0;
  TL_TRY(tl_vet_float(OP, "x", call->inputs[0]));
  if (places->rank == 0) return tl_fail("%s: positions has no axes; with weights it needs one to sum over", OP);
  return tl_bind_float(call, "weights", weights, places, "that of positions", &place);
}

static int result_dims(const tl_tensor* x, tl_dims listed, tl_dims* dims) {
  if (listed.rank + x->rank - 1 > TL_MAX_RANK) {
    return tl_fail("%s: the result would have %d axes, and the limit is %d", OP, listed.rank + x->rank - 1,
                   TL_MAX_RANK);
  }
  *dims = listed;
  for (int axis = 1; axis < x->rank; axis++) *dims = tl_extended(*dims, x->shape[axis]);
  return 0;
}

int tl_request_take(tl_request* r, const tl_tensor* x, const tl_positions* positions, const tl_take_options* o) {
  static const tl_take_options NONE;
  if (!o) o = &NONE;
  TL_TRY(tl_vet_dense(OP, "x", x));
  if (x->rank == 0) return tl_fail("%s: x has no axes, and needs rows for the positions to name", OP);
  if (!positions) return tl_fail("%s: expected positions, got NULL", OP);
  const tl_dims places = tl_positions_dims(positions);
  tl_dims dims;
  tl_call* call = tl_add_call(r, TL_MOVE, OP, x->device);
  call->move = (tl_move_call){.sums = o->weights};
  tl_add_input(call, x);
  TL_TRY(bind_weights(call, o->weights, &places));
  TL_TRY(tl_bind_gather(call, "positions", positions, x->shape[0], &call->move.positions));
  TL_TRY(result_dims(x, tl_leading(places, call->move.sums), &dims));
  TL_TRY(tl_add_output(r, call, &dims, x->dtype, o->out, o->dtype));
  TL_TRY(tl_refuse_overlap(call, 0, NULL));

  const int64_t named = tl_positions_reach(positions, x->shape[0]);
  const double row = (double)tl_count_of(x) / (double)tl_most(x->shape[0], 1);
  call->flops = o->weights ? 2 * row * (double)positions->count : 0;
  call->bytes += row * (double)named * tl_dtype_size(x->dtype);
  return named < 0 ? -1 : tl_take_wishes(call, o->backend, NULL);
}
