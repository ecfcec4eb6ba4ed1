#include "row_calls.h"

#include <string.h>

#include "cards.h"

static tl_dims any_rows(void) {
  const int64_t width = any_size(ANY_OF(int, 300, 5000, 70000, 1 << 21));
  return tl_extended(tl_extended(any_batch(3), any_size(width > 70000 ? 5 : ANY_OF(int, 20, 20000))), width);
}

static tl_dtype mostly(tl_dtype dtype) { return one_in(4) ? any_float() : dtype; }

static const tl_tensor* operand(bool plain, tl_dtype dtype, tl_dims dims) {
  return plain ? row_major(dtype, dims) : any_input(dtype, dims);
}

int draw_norm(tl_request* r) {
  const tl_dims dims = any_rows(), row = DIMS(tl_from_end(&dims, 0));
  const tl_dtype dtype = any_float();
  const bool plain = one_in(2), centred = one_in(2);
  const tl_tensor *first = operand(plain, dtype, dims), *second = operand(plain, mostly(dtype), dims);
  tl_norm_options o = {.batch_invariant = one_in(6)};
  o.weight = one_in(4) ? NULL : operand(plain, mostly(dtype), row);
  o.bias = centred && !one_in(4) ? operand(plain, mostly(dtype), row) : NULL;
  o.residual = one_in(2) ? operand(plain, mostly(dtype), dims) : NULL;
  o.out = one_in(4) ? any_output(mostly(dtype), dims) : NULL;
  if (one_in(2)) return (centred ? tl_request_layernorm : tl_request_rmsnorm)(r, first, &o);
  return (centred ? tl_request_layernorm_backward : tl_request_rmsnorm_backward)(r, first, second, &o);
}

int draw_cross_entropy(tl_request* r) {
  const tl_dims dims = any_rows(), rows = tl_leading(dims, 1);
  const tl_tensor* logits = any_input(any_float(), dims);
  const tl_positions* targets = unseen_positions(rows);
  tl_cross_entropy_options o = {.batch_invariant = one_in(6)};
  if (one_in(2)) return tl_request_cross_entropy(r, logits, targets, &o);
  const tl_value dloss = {one_in(2) ? any_input(any_float(), thinned(rows)) : NULL, 1};
  o.out = one_in(3) ? any_output(any_float(), dims) : NULL;
  return tl_request_cross_entropy_backward(r, &dloss, logits, targets, any_input(any_float(), rows), &o);
}

int draw_topk(tl_request* r) {
  const tl_dims dims = any_rows();
  const int64_t k = between(0, tl_least(tl_from_end(&dims, 0), 256));
  return tl_request_topk(r, any_input(any_float(), dims), k, NULL);
}

static int64_t any_bound(void) { return between(1, 1LL << between(0, 30)); }

int draw_route(tl_request* r) {
  const int64_t tokens = any_size(one_in(2) ? 300 : 1 << 22), k = between(1, 8);
  return tl_request_route(r, unseen_positions(DIMS(tokens, k)), any_bound(), NULL);
}

// A list of sizes, and then the shape of a row.
static tl_dims before(tl_dims dims, const tl_dims* row) {
  for (int axis = 0; axis < row->rank; axis++) dims = tl_extended(dims, row->at[axis]);
  return dims;
}

static tl_dims any_row(void) {
  return one_in(8) ? (tl_dims){0} : tl_extended(any_batch(2), any_size(one_in(2) ? 99 : 60000));
}

int draw_take(tl_request* r) {
  const tl_dims row = any_row(), listed = tl_extended(any_batch(2), any_size(500));
  const bool sums = one_in(2);
  const tl_dims places = sums ? tl_extended(listed, any_size(9)) : listed;
  const tl_tensor* x = any_input(any_float(), before(DIMS(between(1, 999)), &row));
  tl_take_options o = {sums ? any_input(any_float(), places) : NULL};
  o.out = one_in(2) ? any_output(mostly(x->dtype), before(listed, &row)) : NULL;
  return tl_request_take(r, x, unseen_positions(places), &o);
}

int draw_scatter(tl_request* r) {
  const tl_dims row = any_row(), count = DIMS(any_size(one_in(2) ? 200 : 9000));
  const tl_tensor* out = any_output(any_float(), before(DIMS(between(1, 99999)), &row));
  const tl_tensor* src = any_input(mostly(out->dtype), before(count, &row));
  return (one_in(3) ? tl_request_index_add : tl_request_index_copy)(r, out, unseen_positions(count), src);
}

int draw_rope(tl_request* r) {
  const int64_t length = any_size(300), width = any_size(256);
  const tl_dims rows = tl_extended(any_batch(3), length), dims = tl_extended(rows, width);
  const tl_dims tables = DIMS(length + 1, one_in(2) ? width / 2 : width / 32 * 8);
  const bool plain = one_in(2);
  const tl_tensor *x = operand(plain, any_float(), dims), *cos = operand(plain, mostly(x->dtype), tables);
  tl_rope_options o = {one_in(2) ? unseen_positions(thinned(rows)) : NULL};
  o.out = one_in(3) ? any_output(x->dtype, dims) : plain && one_in(2) ? x : NULL;
  return tl_request_rope(r, x, cos, operand(plain, mostly(cos->dtype), tables), &o);
}

TEST("the heuristics of the norms are legal for every width, on every card") {
  for (int64_t columns = 1; columns < 1LL << 31; columns += columns < 300 ? 1 : columns / 7) {
    for (int i = 0; i < 16 * COUNT(CARDS); i++) {
      tl_request* r = new_request();
      tl_choice choice;
      reseed(1), note("%lld wide, case %d", (long long)columns, i);
      const tl_dims dims = DIMS(i & 1 ? 1000 : 1, columns);
      const tl_tensor *x = row_major(i & 2 ? TL_F32 : TL_BF16, dims), *wide = row_major(TL_F32, dims);
      const tl_norm_options o = {row_major(x->dtype, DIMS(columns)), .residual = i & 4 ? wide : NULL};
      CHECK((i & 8 ? tl_request_layernorm(r, x, &o) : tl_request_layernorm_backward(r, x, i & 4 ? wide : x, &o)) == 0);
      CHECK(choose_for(CARDS[i / 16], r->calls, NULL, &choice) == 0);
    }
  }
}

TEST("a batch_invariant row is shared out alike in any batch") {
  for (int64_t columns = 1; columns < 1 << 22; columns += columns / 3 + 1) {
    tl_choice choices[2][2];
    for (int i = 0; i < 4; i++) {
      tl_request* r = new_request();
      reseed(1);
      const tl_tensor* x = row_major(TL_BF16, DIMS(i & 1 ? 5000 : 1, columns));
      const tl_norm_options o = {.batch_invariant = true};
      CHECK((i & 2 ? tl_request_rmsnorm(r, x, &o) : tl_request_rmsnorm_backward(r, x, x, &o)) == 0);
      CHECK(choose_for("H100", r->calls, NULL, &choices[i / 2][i & 1]) == 0);
    }
    for (int i = 0; i < 2; i++) CHECK(memcmp(&choices[i][0].config, &choices[i][1].config, sizeof(tl_config)) == 0);
  }
}
