// topk and route, which choose each token's experts and sort the tokens by them.
#include "abi/routing.h"
#include "ops/operands.h"
#include "ops/positions.h"

int tl_request_topk(tl_request* r, const tl_tensor* x, int64_t k, const tl_routing_options* o) {
  TL_TRY(tl_vet_rows("topk", "x", x, 1));
  const long long columns = x->shape[x->rank - 1], most = tl_least(columns, TL_MOST_TOPK);
  if (columns > INT32_MAX)
    return tl_fail("topk: x has the shape %s; a row can have 2^31 - 1 elements", tl_shape_text(x).s);
  if (k < 0 || k > most) {
    return tl_fail("topk: k must be from 0 to %lld, the lesser of %d and a row's %lld elements, got %lld", most,
                   TL_MOST_TOPK, columns, (long long)k);
  }
  const tl_dims dims = tl_extended(tl_leading(tl_dims_of(x), 1), k);
  tl_call* call = tl_add_call(r, TL_TOPK, "topk", x->device);
  tl_add_input(call, x);
  call->bytes = k > 0 ? tl_bytes_of(x) : 0;
  TL_TRY(tl_add_new_output(r, call, &dims, x->dtype));
  TL_TRY(tl_add_new_output(r, call, &dims, TL_I32));
  return tl_take_wishes(call, o ? o->backend : NULL, NULL);
}

int tl_request_route(tl_request* r, const tl_positions* experts, int64_t count, const tl_routing_options* o) {
  if (!experts || !experts->tensor || experts->tensor->rank != 2) {
    return tl_fail("route: experts must be a tensor (tokens, k), got %s", !experts ? "NULL"
                                                                          : experts->tensor
                                                                              ? tl_shape_text(experts->tensor).s
                                                                              : "a list");
  }
  if (count < 0 || count >= INT32_MAX)
    return tl_fail("route: count must be from 0 to 2^31 - 2, got %lld", (long long)count);
  const tl_dims pairs = tl_positions_dims(experts);
  tl_call* call = tl_add_call(r, TL_ROUTE, "route", experts->tensor->device);
  TL_TRY(tl_bind_gather(call, "experts", experts, count, &call->positions));
  TL_TRY(tl_add_new_output(r, call, &(tl_dims){1, {count + 1}}, TL_I32));
  TL_TRY(tl_add_new_output(r, call, &(tl_dims){1, {experts->count}}, TL_I32));
  TL_TRY(tl_add_new_output(r, call, &pairs, TL_I32));
  return tl_take_wishes(call, o ? o->backend : NULL, NULL);
}
