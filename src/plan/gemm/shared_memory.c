// Dividing up a Hopper block's shared memory.
#include "abi/gemm/schedule.h"
#include "plan/gemm/backends.h"

enum { SHORT_K = 1536, ALIGNMENT = 1024, ROOM_FOR_ROWS = 2048 };

static int slab_bytes(int slabs) { return TL_HOPPER_MATH_WARPS * slabs * TL_SLAB_BYTES; }

static int stages_in(const tl_hopper_params* p, int bytes) {
  return tl_min(bytes / p->stage_bytes, TL_HOPPER_MAX_STAGES);
}

// More slabs let a warp fill one while TMA drains others. Where a second costs one of only a few stages, it pays if the
// chain is more than a store and the main loop too short to hide it. A third is taken only if it costs nothing more.
static void place_side_by_side(tl_hopper_params* p, int room) {
  const tl_product* gemm = &p->common.gemm;
  const int stages = stages_in(p, room - slab_bytes(2));
  const bool is_free = stages == stages_in(p, room - slab_bytes(1));
  const bool pays = stages > 4 || is_free || (stages > 2 && gemm->chain.length > 1 && gemm->schedule.k <= SHORT_K);
  if (p->common.slabs == 1 && pays) p->common.slabs = 2;
  if (p->common.slabs == 2 && stages_in(p, room - slab_bytes(3)) == stages) p->common.slabs = 3;
  p->stages = stages_in(p, room - slab_bytes(p->common.slabs));
  p->slabs_at = p->stages * p->stage_bytes, p->rows_at = p->slabs_at + slab_bytes(p->common.slabs);
}

// For a block that has only one tile.
static void place_in_turn(tl_hopper_params* p, const tl_hopper_kernel* kernel, int room) {
  const tl_schedule* s = &p->common.gemm.schedule;
  p->common.slabs = (int32_t)tl_most(p->common.slabs, 3);
  p->stages = stages_in(p, room - (p->common.gemm.chain.length > 1 ? ROOM_FOR_ROWS : 0));
  p->slabs_at = p->merges_in_cluster
                    ? (int32_t)tl_round_up(tl_inbox_bytes(kernel, s->tile_n, p->pingpong, s->splits), ALIGNMENT)
                    : 0;
  p->rows_at = (int32_t)tl_most((int64_t)p->stages * p->stage_bytes, p->slabs_at + slab_bytes(p->common.slabs));
}

// The tiles being multiplied or finished, and one that the loaders have started on. A dynamic queue holds no more: a
// tile that is drawn early cannot go to a block that turns out to be free sooner.
static int least_queue_depth(bool pingpong) { return pingpong ? 3 : 2; }

static void stage_row(tl_hopper_params* p, tl_instruction* step) {
  step->kind = step->kind == TL_STEP_MUL ? TL_STEP_STAGED_MUL : TL_STEP_STAGED_ADD;
  step->which = p->staged_rows++;
  p->queue_depth = tl_min(p->queue_depth, least_queue_depth(p->pingpong));
}

// A lone tile is in the queue's first slot.
static int rows_that_fit(const tl_hopper_params* p, int row_bytes, int room) {
  const tl_schedule* s = &p->common.gemm.schedule;
  const bool has_no_chain = s->splits > 1 && s->merge == TL_MERGE_PASS;
  return p->gathers || has_no_chain ? 0 : room / ((p->reuses_stages ? 1 : least_queue_depth(p->pingpong)) * row_bytes);
}

// Hands rows to the spare warp, as many as fit. Only a stream takes a number for each row of the tile that way.
static void stage_rows(tl_hopper_params* p, const tl_hopper_kernel* kernel, int room) {
  tl_program* chain = &p->common.gemm.chain;
  const tl_ending stream = tl_stream_of(p, kernel);
  const int longest = (int)tl_most(2L * kernel->rows, kernel->cols) * (int)sizeof(float);
  const bool by_row = stream.way == TL_WAY_STREAM && stream.has_bias && !chain->steps->operand.col &&
                      rows_that_fit(p, longest, room) > 0;
  p->row_bytes = by_row ? longest : kernel->cols * (int)sizeof(float);
  if (by_row) stage_row(p, chain->steps);
  for (int i = 0, most = rows_that_fit(p, p->row_bytes, room); i < chain->length && p->staged_rows < most; i++) {
    tl_instruction* step = &chain->steps[i];
    if (tl_is_plain_row(step, TL_STEP_MUL) || tl_is_plain_row(step, TL_STEP_ADD)) stage_row(p, step);
  }
}

// wgmma reads on past an operand that is smaller than what it multiplies, and must not leave shared memory.
static int overrun_of(const tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  const int past_a = p->common.gemm.schedule.tile_m - p->feeds[0].lines - p->feeds[1].lines;
  return (int)tl_most(tl_most(past_a, tl_loop_width(p, kernel) - p->feeds[1].lines), 0) * TL_LINE_BYTES;
}

void tl_divide_shared_memory(tl_hopper_params* p, const tl_hopper_kernel* kernel, const tl_launch* launch) {
  const int room = launch->shared - TL_HOPPER_CONTROL_BYTES, overrun = overrun_of(p, kernel);
  const bool dynamic = p->common.gemm.schedule.scheduler == TL_SCHEDULER_DYNAMIC;
  p->queue_depth = dynamic ? least_queue_depth(p->pingpong) : TL_HOPPER_MAX_QUEUE;
  const bool reads_while_storing = tl_feeds_gradient(p);
  p->reuses_stages = tl_has_lone_tiles(p, launch) && !reads_while_storing;
  if (p->reuses_stages) {
    place_in_turn(p, kernel, room - overrun);
  } else {
    place_side_by_side(p, room - (int)tl_most(overrun - slab_bytes(p->common.slabs), 0));
  }
  stage_rows(p, kernel, room - p->rows_at);
}
