// Seeded random operands. A plan reads no element, so tensors have addresses and no memory.
#pragma once

#include "check.h"
#include "ops/request.h"

// Ends all that was drawn before.
void reseed(uint64_t seed);

int64_t between(int64_t least, int64_t most);
static inline bool one_in(int n) { return between(1, n) == 1; }

#define ANY_OF(type, ...) ((type[]){__VA_ARGS__}[between(0, COUNT(((type[]){__VA_ARGS__})) - 1)])
#define DIMS(...) ((tl_dims){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

// Often small, or round, and now and then 0.
int64_t any_size(int64_t most);
tl_dims any_batch(int most_axes);
tl_dtype any_float(void);

// With some axes of size 1.
tl_dims thinned(tl_dims dims);

tl_tensor* row_major(tl_dtype dtype, tl_dims dims);

// It may be permuted, padded, stepped or misaligned. An input may also repeat along an axis.
tl_tensor* any_output(tl_dtype dtype, tl_dims dims);
tl_tensor* any_input(tl_dtype dtype, tl_dims dims);

tl_layout* layout_of(int block, int heads, int block_rows, int block_cols, int percent);
tl_layout* any_layout(int most_rows, int most_cols);
tl_tensor* any_sparse(tl_dtype dtype, int64_t batch, tl_layout* layout);

const tl_positions* any_offsets(int64_t groups, int64_t total);
const tl_positions* any_gather(int64_t count, int64_t bound);
const tl_positions* any_order(int64_t count);
const tl_positions* unseen_positions(tl_dims dims);

// It breaks no rule by itself, but may be illegal for a product.
tl_text any_hopper_config(void);

// For a running value of this shape, which it updates.
const tl_chain* any_chain(tl_dims* dims, bool may_gate, bool may_store);
