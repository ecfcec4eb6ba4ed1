// What follows from a config, for the cost model and the plan alike: its kernel, its stages, and how its split ends.
#pragma once

#include "abi/gemm/params.h"

// `merge`, `light` and `peel` are wishes, which are met where the rest of the config allows.
typedef struct {
  int32_t tile_m, tile_n, cluster_m, cluster_n, pingpong, swap_ab, swizzle, scheduler, split_k, merge, light, peel;
} tl_gemm_config;

enum { TL_MOST_CLUSTERED = 8 };  // blocks

// One of the files kernels/gemm/hopper/gemm_*.cu. Its two warpgroups share a tile, or take tiles in turn.
typedef struct {
  int32_t rows, cols, narrowest;  // that a warpgroup holds
  const char *module, *name, *source;
} tl_hopper_kernel;

// It ends with one of no rows.
extern const tl_hopper_kernel tl_hopper_kernels[];

// NULL if there is none for the config's tile.
const tl_hopper_kernel* tl_kernel_for(const tl_gemm_config* c);

// Whether such tiles can take a gate's input through the ring. TMA clips their stores only at the matrices' edges.
static inline bool tl_can_feed_gradient(const tl_hopper_kernel* kernel, tl_shape shape, int tile_n) {
  return kernel->cols == TL_GRADIENT_COLS && shape == TL_SHAPE_DENSE && tile_n % 64 == 0;
}

static inline bool tl_can_be_light(const tl_gemm_config* c) {
  return c->tile_m == (c->pingpong ? 64 : 128) && c->tile_n <= 64;
}

// wgmma cannot transpose TF32, and only the lowest tiles have the registers to transpose A themselves.
static inline bool tl_turns_tf32(const tl_gemm_config* c) { return c->tile_m == (c->pingpong ? 64 : 128); }

static inline tl_math tl_math_of(tl_dtype dtype, bool tf32) { return tf32 ? TL_MATH_TF32 : (tl_math)dtype; }
static inline int tl_form_of(tl_math math, bool a_mn_major, bool b_mn_major) {
  return 4 * (int)math + 2 * a_mn_major + b_mn_major;
}

// How many of the ring's slots TL_STAGE_K take.
static inline int tl_slots_a_stage(tl_math math) {
  return math == TL_MATH_F32 ? TL_PLANES : math == TL_MATH_TF32 ? 2 : 1;
}

// The width that a tile is multiplied at, and the lines of A and B in one of its stages.
typedef struct {
  int32_t width, width_step, lines[2];
} tl_stage;

// `rows` are those of A, which only a K-major operand that TMA loads can be cut down to.
tl_stage tl_stage_of(const tl_gemm_config* c, int form, int64_t rows);

typedef struct {
  int64_t cells;   // clusters of tiles
  int32_t slots;   // how many of those the card holds at once
  int32_t gates;   // in the chain
  int32_t least;   // parts that every tile needs, for its sums not to drift
  bool in_launch;  // the kernel can merge
} tl_splitting;

// As in tl_schedule.
typedef struct {
  tl_merge merge;
  int32_t splits, unsplit, share;
} tl_split;

// The shared memory in which a part receives the others' sums, under TL_MERGE_CLUSTER.
int tl_inbox_bytes(const tl_hopper_kernel* kernel, int tile_n, bool pingpong, int splits);

tl_split tl_settle_split(const tl_gemm_config* c, const tl_splitting* facts);
