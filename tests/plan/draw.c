#include "draw.h"

#include <stdlib.h>

#include "ops/chain.h"
#include "ops/layout/layout.h"

enum { MOST_POSITIONS = 1024 };

static struct {
  uint64_t state;
  int tensor_count, value_count, positions_count;
  tl_tensor tensors[64];
  tl_value values[TL_MAX_ARGUMENTS];
  tl_positions* positions[4];
  tl_layout* layout;
  tl_map* map;
  tl_chain chain;
} drawn;

void reseed(uint64_t seed) {
  while (drawn.positions_count > 0) tl_positions_destroy(drawn.positions[--drawn.positions_count]);
  tl_layout_release(drawn.layout), tl_map_destroy(drawn.map);
  drawn.layout = NULL, drawn.map = NULL, drawn.tensor_count = drawn.value_count = drawn.chain.length = 0;
  drawn.state = seed * 0x9E3779B97F4A7C15;
}

int64_t between(int64_t least, int64_t most) {
  drawn.state = drawn.state * 6364136223846793005 + 1442695040888963407;
  return least + (int64_t)(drawn.state >> 33) % (most - least + 1);
}

int64_t any_size(int64_t most) {
  if (one_in(60)) return 0;
  const int64_t size = between(1, one_in(6) ? tl_least(most, 9) : most);
  return tl_round_up(size, most < 64 ? 1 : ANY_OF(int, 1, 8, 8, 64));
}

tl_dims any_batch(int most_axes) {
  tl_dims dims = {0};
  for (int axes = one_in(2) ? 0 : between(1, most_axes); axes > 0; axes--) dims = tl_extended(dims, between(1, 3));
  return dims;
}

tl_dtype any_float(void) { return one_in(40) ? TL_F64 : ANY_OF(tl_dtype, TL_BF16, TL_BF16, TL_F16, TL_F32); }

tl_dims thinned(tl_dims dims) {
  for (int axis = 0; axis < dims.rank; axis++) dims.at[axis] = one_in(3) ? 1 : dims.at[axis];
  return dims;
}

tl_tensor* row_major(tl_dtype dtype, tl_dims dims) {
  CHECK(drawn.tensor_count < COUNT(drawn.tensors));
  tl_tensor* t = &drawn.tensors[drawn.tensor_count++];
  *t = tl_contiguous((void*)((uintptr_t)drawn.tensor_count << 46), dtype, TL_CPU, &dims);
  return t;
}

tl_tensor* any_output(tl_dtype dtype, tl_dims dims) {
  tl_tensor* t = row_major(dtype, dims);
  if (t->rank == 0 || one_in(2)) return t;
  const int turn = one_in(2) ? 0 : one_in(2) ? 1 : between(0, t->rank - 1);  // the fastest axis, from the end
  int64_t stride = one_in(8) ? 2 : 1;
  for (int i = 0; i < t->rank; i++) {
    const int from_end = turn >= t->rank ? i : i == 0 ? turn : i == turn ? 0 : i, axis = t->rank - 1 - from_end;
    t->strides[axis] = stride;
    stride = tl_round_up(stride * tl_most(t->shape[axis], 1), ANY_OF(int, 1, 8, 8, 128)) + (one_in(12) ? 1 : 0);
  }
  if (one_in(6)) t->data = (void*)((uintptr_t)t->data + between(1, 9) * tl_dtype_size(dtype));
  return t;
}

tl_tensor* any_input(tl_dtype dtype, tl_dims dims) {
  tl_tensor* t = any_output(dtype, dims);
  if (t->rank > 0 && one_in(12)) t->strides[between(0, t->rank - 1)] = 0;
  return t;
}

tl_layout* layout_of(int block, int heads, int block_rows, int block_cols, int percent) {
  const int rows = heads * block_rows;
  int32_t *starts = calloc(rows + 1, sizeof *starts), *columns = calloc(rows * block_cols, sizeof *columns), nnz = 0;
  for (int row = 0; row < rows; starts[++row] = nnz) {
    for (int column = 0; column < block_cols; column++) {
      if (between(1, 100) <= percent) columns[nnz++] = column;
    }
  }
  drawn.layout = tl_layout_create(block, heads, block_rows, block_cols, starts, columns);
  free(starts), free(columns);
  CHECK(drawn.layout);
  return drawn.layout;
}

tl_layout* any_layout(int most_rows, int most_cols) {
  const int block = ANY_OF(int, 16, 32, 64, 128), heads = between(1, 2);
  const int rows = between(1, most_rows), cols = between(1, most_cols);
  return layout_of(block, heads, rows, cols, ANY_OF(int, 0, 3, 10, 10, 30, 60, 100));
}

tl_tensor* any_sparse(tl_dtype dtype, int64_t batch, tl_layout* l) {
  tl_tensor* t = any_output(dtype, DIMS(batch, l->nnz, l->block, l->block));
  t->layout = l;
  return t;
}

static const tl_positions* positions_of(const int64_t* values, int64_t count) {
  return drawn.positions[drawn.positions_count++] = tl_positions_create(values, count);
}

const tl_positions* unseen_positions(tl_dims dims) {
  return drawn.positions[drawn.positions_count++] = tl_positions_in(row_major(TL_I32, dims), NULL);
}

const tl_positions* any_offsets(int64_t groups, int64_t total) {
  int64_t values[MOST_POSITIONS] = {0};
  const bool even = one_in(3);
  for (int i = 1; i < groups; i++) values[i] = even ? total * i / groups : between(values[i - 1], total);
  values[groups] = total;
  return positions_of(values, groups + 1);
}

const tl_positions* any_gather(int64_t count, int64_t bound) {
  int64_t values[MOST_POSITIONS];
  for (int i = 0; i < count; i++) values[i] = between(0, bound - 1);
  return positions_of(values, count);
}

const tl_positions* any_order(int64_t count) {
  int64_t values[MOST_POSITIONS];
  for (int i = 0; i < count; i++) {
    const int64_t other = between(0, i);
    values[i] = i, values[i] = values[other], values[other] = i;
  }
  return positions_of(values, count);
}

tl_text any_hopper_config(void) {
  const int rows = ANY_OF(int, 64, 64, 128, 192), pingpong = one_in(2), grain = ANY_OF(int, 8, 8, 16, 64);
  const int width = tl_round_up(between(rows == 192 ? 72 : 8, 320 - rows), grain);
  const int down = one_in(2) ? 0 : between(0, 3), across = one_in(2) ? 0 : between(0, 3 - down);
  const int parts = one_in(2) ? 1 : between(2, 9), swap = one_in(4), light = one_in(2), peel = one_in(2);
  const char* merge = ANY_OF(const char*, "pass", "cluster", "grid");
  return tl_format(
      "tile_m = %d, tile_n = %d, pingpong = %s, cluster_m = %d, cluster_n = %d, split_k = %d, merge = \"%s\", "
      "swap_ab = %s, light = %s, peel = %s, scheduler = \"%s\"",
      rows * (pingpong ? 1 : 2), width, pingpong ? "true" : "false", 1 << down, 1 << across, parts, merge,
      swap ? "true" : "false", light ? "true" : "false", peel ? "true" : "false",
      ANY_OF(const char*, "static", "dynamic", "none"));
}

static tl_value any_value(tl_dims dims) {
  if (one_in(3)) return (tl_value){NULL, ANY_OF(double, 0, 1, 0.5, -2)};
  const tl_dtype dtype = any_float();
  return (tl_value){any_input(dtype, one_in(8) ? (tl_dims){0} : thinned(dims))};
}

static int add_map(tl_dims dims) {
  static const tl_node NODES[] = {{TL_NODE_INPUT}, {TL_NODE_CONSTANT, .constant = 2}, {TL_NODE_POW, {0, 1}}};
  if (!drawn.map) drawn.map = tl_map_create(NODES, COUNT(NODES), "a test");
  const int first = drawn.value_count, count = between(0, tl_least(3, TL_MAX_ARGUMENTS - first));
  for (int i = 0; i < count; i++) drawn.values[drawn.value_count++] = any_value(dims);
  return tl_chain_map(&drawn.chain, drawn.map, drawn.values + first, count);
}

static int add_arithmetic(tl_dims dims) {
  const tl_value v = any_value(dims), w = any_value((tl_dims){0});
  return one_in(2) ? tl_chain_mul(&drawn.chain, &v) : tl_chain_add(&drawn.chain, &v, one_in(2) ? &w : NULL);
}

static int add_step(tl_dims* dims, bool may_gate, bool may_store) {
  tl_chain* chain = &drawn.chain;
  int64_t* width = &dims->at[dims->rank - 1];
  const tl_dtype dtype = any_float();
  switch (between(0, 9)) {
    case 0:
    case 1: return tl_chain_bias(chain, any_input(dtype, DIMS(*width)));
    case 2: return tl_chain_clamp(chain, ANY_OF(double, -1, 0), 1);
    case 3: return tl_chain_act(chain, ANY_OF(const char*, "relu", "gelu_tanh", "gelu_tanh", "silu"));
    case 4: return tl_chain_keep(chain, may_store && one_in(2) ? any_output(dtype, *dims) : NULL, NULL);
    case 5: return add_map(*dims);
    case 6:
      for (int gates = ANY_OF(int, 1, 1, 4); may_gate && gates > 0 && *width % 2 == 0; gates--, *width /= 2) {
        CHECK(tl_chain_act(chain, "swiglu") == 0);
      }
      return 0;
    default: return add_arithmetic(*dims);
  }
}

const tl_chain* any_chain(tl_dims* dims, bool may_gate, bool may_store) {
  for (int steps = ANY_OF(int, 0, 1, 2, 3, 5); steps > 0; steps--) CHECK(add_step(dims, may_gate, may_store) == 0);
  if (!one_in(8)) return &drawn.chain;
  const bool gates = may_gate && one_in(2);
  dims->at[dims->rank - 1] *= 1 + gates;
  CHECK(tl_chain_dact(&drawn.chain, gates ? "geglu" : "silu", any_input(any_float(), *dims), NULL, NULL) == 0);
  return &drawn.chain;
}
