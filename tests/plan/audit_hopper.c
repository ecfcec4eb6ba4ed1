// The rules of the Hopper kernels, and of the kernel that cuts f32 into planes for them.
#include <stdio.h>

#include "abi/gemm/planes.h"
#include "abi/gemm/schedule.h"
#include "audit.h"

enum { PANEL_LINES = 64, MOST_LINES = 384 };

// The third axis of a map of groups along K moves the first line, so it reaches no further than the second.
static void audit_reach(const audit* a, int place, const tl_schedule* s) {
  tl_tensor_map_spec map = a->action->maps[place];
  map.strides[0] = 1;
  if (place < 2 && s->shape == TL_SHAPE_K_GROUPS) map.sizes[2] = 1;
  if (map.rank > 0)
    audit_memory(a, place < 2 || place == TL_PANEL_MAP ? READS : WRITES, map.data, map.dtype, map.rank, map.sizes,
                 map.strides);
}

// Along the map's axis, of the box that lands at this line of a stage.
static int position_of(const tl_hopper_params* p, const tl_operand* o, int line, int axis) {
  return !o->mn_major ? (axis ? line : 0) : axis ? line % p->slot_k : line & -p->slot_k;
}

// Steps through one block's boxes as its loader does, and on to the next stage.
static void follow_boxes(const tl_hopper_params* p, const tl_feed* feed, const tl_operand* o, int first, int* loaded) {
  int at[] = {position_of(p, o, first, 0), position_of(p, o, first, 1)}, boxes = 0;
  for (int line = first; line - first < feed->lines; line += feed->lines_apart, boxes++) {
    CHECK(line + feed->box_lines <= feed->lines && (!o->mn_major || line % p->slot_k + feed->box_lines <= p->slot_k));
    for (int i = 0; i < feed->box_lines; i++) loaded[line + i]++;
    for (int axis = 0; axis < 2 && o->source == TL_SOURCE_DENSE; at[axis] += feed->box_step[axis], axis++) {
      CHECK(at[axis] == position_of(p, o, line, axis));
    }
  }
  CHECK(boxes <= 32 && (!feed->simple || (boxes == 1 && !o->mn_major)));
  for (int axis = 0; axis < 2 && o->source == TL_SOURCE_DENSE; axis++) {
    CHECK(at[axis] + feed->stage_step[axis] == position_of(p, o, first, axis) + (axis == o->mn_major ? p->slot_k : 0));
  }
}

// The blocks in a row of the cluster share A, and those in a column B. Together they load each line once.
static void audit_feed(const audit* a, bool is_b) {
  const tl_hopper_params* p = a->action->params;
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const tl_feed* feed = &p->feeds[is_b];
  const tl_tensor_map_spec* map = &a->action->maps[is_b];
  int loaded[MOST_LINES] = {0}, sharers = 0;
  CHECK(feed->lines <= MOST_LINES && feed->lines_apart > 0);
  CHECK(map->rank == 0 || (map->box[1] == feed->box_lines && map->box[0] * tl_dtype_size(map->dtype) == TL_LINE_BYTES));
  CHECK(map->rank == 0 || (map->tf32 == gemm->tf32 && map->box[0] == p->slot_k));
  CHECK(feed->first_ranks >> p->sharers == 0);
  for (int rank = 0; rank < p->sharers; rank++) {
    const bool shares = is_b ? rank / s->cluster_m == 0 : rank % s->cluster_m == 0;
    CHECK((feed->first_ranks >> rank & 1) == shares);
    if (shares) follow_boxes(p, feed, is_b ? &gemm->b : &gemm->a, sharers++ * feed->box_lines, loaded);
  }
  for (int line = 0; line < feed->lines; line++) CHECK(loaded[line] == 1);
}

// A stage holds all that the tile needs, and wgmma, which reads on past that, stays inside shared memory.
static void audit_stage(const tl_hopper_params* p, int room, int width) {
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const int of_a = p->feeds[0].lines, of_b = p->feeds[1].lines;
  CHECK(p->stage_bytes == (of_a + of_b) * TL_LINE_BYTES);
  CHECK(of_a % (gemm->a.mn_major ? PANEL_LINES : 8) == 0 && of_b % (gemm->b.mn_major ? PANEL_LINES : 8) == 0);
  CHECK(of_a >= (gemm->a.source == TL_SOURCE_DENSE ? tl_least(s->tile_m, s->m) : s->tile_m) && of_b >= s->tile_n);
  CHECK((p->stages - 1) * p->stage_bytes + tl_most(s->tile_m, of_a + width) * TL_LINE_BYTES <= room);
}

// In a cluster each warp's rows go to one part, into inboxes of their own. Returns where reading them ends.
static int audit_inboxes(const tl_hopper_params* p, int cols) {
  const tl_schedule* s = &p->common.gemm.schedule;
  const int warps = TL_HOPPER_MATH_WARPS >> p->pingpong;
  int taken[TL_HOPPER_MATH_WARPS] = {0}, most = 0;
  for (int warp = 0; warp < warps; warp++) {
    const tl_receiver receiver = tl_receiver_of(s, warp, p->pingpong);
    CHECK(receiver.part < s->splits && receiver.nth == taken[receiver.part]++);
    most = tl_most(most, receiver.nth + 1);
  }
  CHECK(most < TL_HOPPER_MAX_QUEUE);
  return ((most * (s->splits - 1) - 1) * s->tile_n + cols) * s->tile_m / warps * sizeof(float);
}

// It has two slabs beside the ring, stores whole ones, and leaves their clipping to TMA.
static void audit_gradient(const tl_hopper_params* p, int cols) {
  const tl_product* gemm = &p->common.gemm;
  CHECK(cols == TL_GRADIENT_COLS && p->panels > 0 && p->common.slabs >= 2 && !p->reuses_stages);
  CHECK(gemm->schedule.shape == TL_SHAPE_DENSE && gemm->schedule.tile_n % 64 == 0 && gemm->schedule.n % 8 == 0);
  CHECK(gemm->chain.length == 3 && gemm->chain.steps->which == TL_STEP_SWIGLU);
}

// A stream has its rows staged, and a slab for each strip. No other way knows a staged number for each row.
static void audit_ending(const tl_hopper_params* p, int rows, int cols) {
  const tl_ending* e = &p->ending;
  const tl_program* chain = &p->common.gemm.chain;
  const bool streams = e->way == TL_WAY_STREAM, sends = chain->steps[chain->length - 1].kind == TL_STEP_SEND;
  CHECK(e->slabs == p->common.slabs);
  if (e->way == TL_WAY_GRADIENT) return audit_gradient(p, cols);
  CHECK(e->way == TL_WAY_CHAIN || (sends && !chain->symmetric));
  CHECK(e->way == TL_WAY_CHAIN || streams || chain->length == 1);
  CHECK(!streams || (p->staged_rows == e->has_bias + e->has_factors && e->slabs >= tl_most(rows / 64, 2)));
  CHECK((!streams && e->way != TL_WAY_QUICK) || (e->which % 3 == TL_BF16 && e->which / 3 != TL_RESULT_BLOCKS));
  const tl_schedule* s = &p->common.gemm.schedule;
  const bool sends_blocks = sends && e->which / 3 == TL_RESULT_BLOCKS;
  CHECK(!sends_blocks || (rows <= TL_BAND_ROWS && s->tile_n % 64 == 0 && !s->share && e->which % 3 != TL_F32));
  for (const tl_instruction* step = chain->steps; step < chain->steps + chain->length; step++) {
    if (step->kind != TL_STEP_STAGED_ADD && step->kind != TL_STEP_STAGED_MUL) continue;
    CHECK(step->operand.col || (streams && e->which / 3 == TL_RESULT_COLUMNS));
    CHECK(p->row_bytes >= (step->operand.col ? cols : 2 * rows) * (int)sizeof(float));
  }
}

// Panels cover the tile, and fit the stages. Only loaders of dense operands fetch them.
static void audit_panels(const audit* a, int rows) {
  const tl_hopper_params* p = a->action->params;
  const tl_product* gemm = &p->common.gemm;
  const tl_tensor_map_spec* map = &a->action->maps[TL_PANEL_MAP];
  CHECK((map->rank > 0) == (p->panels > 0));
  if (!p->panels) return;
  const bool is_lone = a->action->launch.grid == p->common.size * p->sharers;
  CHECK(rows <= 64 * TL_MOST_PANEL_STRIPS);
  CHECK(p->feeds[0].dense && p->feeds[1].dense && !p->has_parts && (!p->pingpong || is_lone));
  CHECK(map->dtype == TL_BF16 && map->box[0] == 64 && 2 * map->box[1] == gemm->schedule.tile_m);
  CHECK(gemm->panel_feed.widening == (p->ending.way == TL_WAY_GRADIENT));
  CHECK(p->panels == tl_ceil_div(gemm->schedule.tile_n << gemm->panel_feed.widening, 64) &&
        gemm->panel_feed.panels_a_stage > 0);
  const int64_t matrices = map->sizes[2] * map->sizes[3];
  const int64_t readers = gemm->schedule.outer * (gemm->schedule.shape == TL_SHAPE_M_GROUPS ? 1 : gemm->schedule.inner);
  CHECK(gemm->panel_feed.read_once == (matrices == readers));
  CHECK(gemm->panel_feed.panels_a_stage * gemm->schedule.tile_m * TL_LINE_BYTES <= p->stage_bytes);
}

// What the arguments say twice, they say alike.
static void audit_repeats(const tl_hopper_params* p) {
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  CHECK(p->b_at == p->feeds[0].lines * TL_LINE_BYTES && p->cluster_m == s->cluster_m && p->plain == tl_is_plain(s));
  CHECK(p->merges_in_cluster == (s->merge == TL_MERGE_CLUSTER) && p->has_parts == (s->splits > 1 || gemm->partials));
  for (int i = 0; i < 2; i++) {
    const tl_operand* o = i ? &gemm->b : &gemm->a;
    const tl_feed* feed = &p->feeds[i];
    CHECK(feed->dense == (o->source == TL_SOURCE_DENSE) && feed->mn_major == o->mn_major);
    CHECK(feed->by_inner == !!o->inner && feed->by_outer == !!o->outer);
  }
}

// Stages, partial sums, slabs and staged rows overlap only where a block is done with the one before it needs the next.
static void audit_shared_memory(const tl_hopper_params* p, const tl_launch* launch, int cols, int room) {
  const int ring = p->stages * p->stage_bytes;
  const int partials = p->merges_in_cluster ? audit_inboxes(p, cols) : 0;
  const int rows = p->staged_rows * (p->reuses_stages ? 1 : p->queue_depth) * p->row_bytes;
  CHECK(p->stages >= tl_most(2, p->slots_a_stage) && p->stages <= TL_HOPPER_MAX_STAGES);
  CHECK(p->queue_depth >= (p->pingpong ? 3 : 2) && p->queue_depth <= TL_HOPPER_MAX_QUEUE);
  CHECK(p->reuses_stages ? launch->grid == p->common.size * p->sharers : partials == 0);
  CHECK(p->slabs_at >= (p->reuses_stages ? partials : ring) && p->slabs_at % 1024 == 0);
  CHECK(p->rows_at >= ring && p->rows_at >= p->slabs_at + TL_HOPPER_MATH_WARPS * p->common.slabs * TL_SLAB_BYTES);
  CHECK(p->rows_at + rows <= room);
}

static bool is_same(const tl_operand* x, const tl_operand* y) {
  return x->data == y->data && x->outer == y->outer && x->inner == y->inner && x->line == y->line &&
         x->lines == y->lines && x->width == y->width && x->mn_major == y->mn_major && x->source == y->source;
}

static void audit_fp8(const audit* a, int held, int width) {
  const tl_hopper_params* p = a->action->params;
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const tl_stage_scales* of_b = &p->scales[1];
  const int math = p->form / 4, types = p->form % 4;
  CHECK(!gemm->a.mn_major && !gemm->b.mn_major && gemm->dtype == TL_BF16 && held <= 256);
  CHECK(math < TL_MATH_FP8_FAST || (!types && !p->scales[0].stage && !of_b->stage));
  CHECK(math == TL_MATH_FP8_FAST || s->tile_m == (p->pingpong ? 64 : 128));
  CHECK(math != TL_MATH_FP8_STEADY || held == 256);
  CHECK(math != TL_MATH_FP8 || (held == 64 ? !types && width < 64 : held == 128 || types % 2 == 0));
  CHECK(math == TL_MATH_FP8_BY_COLUMNS
            ? held == 128 && of_b->line == 1
            : !of_b->line || (of_b->shift && (256 % s->tile_n == 0 || (s->tile_n == 192 && width == 192))));
  for (int i = 0; i < 2; i++) {
    const tl_stage_scales* scales = &p->scales[i];
    const int lines = i == 0                           ? gemm->a.lines
                      : math == TL_MATH_FP8_BY_COLUMNS ? (s->n - 1) / s->tile_n * s->tile_n + 128
                                                       : s->n;
    if (scales->data == a->plan->places.zero_and_one + 1) continue;
    audit_memory(a, READS, scales->data, TL_F32, 4,
                 (int64_t[]){s->outer, s->inner, ((lines - 1) >> scales->shift) + 1, tl_divide_up(s->k, TL_STAGE_K)},
                 (int64_t[]){scales->outer, scales->inner, scales->line, scales->stage});
  }
}

// The kernel has a main loop for this form. Returns the dtype that it loads.
static tl_dtype audit_math(audit* a, int held, int width) {
  const tl_hopper_params* p = a->action->params;
  const tl_product* gemm = &p->common.gemm;
  if (tl_is_fp8(a->call->gemm.dtype)) return audit_fp8(a, held, width), TL_BF16;
  const tl_math math = gemm->tf32 ? TL_MATH_TF32 : (tl_math)gemm->dtype;
  CHECK(p->form == 4 * (int)math + 2 * gemm->a.mn_major + gemm->b.mn_major);
  CHECK(!gemm->tf32 || (!gemm->b.mn_major && (!gemm->a.mn_major || gemm->schedule.tile_m == (p->pingpong ? 64 : 128))));
  CHECK(p->slots_a_stage * p->slot_k == TL_STAGE_K * (math == TL_MATH_F32 ? TL_PLANES : 1));
  CHECK(gemm->dtype != TL_F32 || (gemm->a.source == TL_SOURCE_DENSE && gemm->b.source == TL_SOURCE_DENSE));
  CHECK(gemm->dtype != TL_F32 || gemm->schedule.shape != TL_SHAPE_K_GROUPS);
  if (math != TL_MATH_F32) return gemm->dtype;
  CHECK(held == 128);
  if (gemm->schedule.k == 0) return TL_BF16;  // there is nothing to cut
  CHECK(a->planes[1] && is_same(a->planes[0], &gemm->a) && is_same(a->planes[1], &gemm->b));
  for (int i = 0; i < 2; i++) {
    const tl_operand* o = a->planes[i];
    CHECK((o->mn_major ? o->lines : o->width) == TL_PLANES * tl_round_up(gemm->schedule.k, TL_STAGE_K));
    a->planes[i] = NULL;
  }
  return TL_BF16;
}

void audit_hopper(audit* a) {
  const tl_hopper_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  const tl_schedule* s = &p->common.gemm.schedule;
  int rows = 0, cols = 0;
  CHECK(sscanf(launch->kernel, "gemm_%dx%d", &rows, &cols) == 2 && rows == s->tile_m / (p->pingpong ? 1 : 2));
  const int step = tl_width_step(rows / 64, cols, p->form), width = cols - p->narrower * step;
  const int room = launch->shared - TL_HOPPER_CONTROL_BYTES;
  CHECK(p->narrower >= 0 && width >= s->tile_n && width - step < s->tile_n);
  CHECK(launch->block == TL_HOPPER_THREADS && p->sharers == s->cluster_m * s->cluster_n && launch->cluster <= 8);
  CHECK(launch->shared == TL_HOPPER_SHARED_BYTES ||
        (rows * cols == 64 * 64 && launch->shared == TL_HOPPER_LIGHT_BYTES));
  CHECK(2 * s->share <= cols && s->share % 16 == 0);
  if (!p->gathers) audit_feed(a, false);
  audit_feed(a, true);
  audit_stage(p, room, width);
  audit_shared_memory(p, launch, cols, room);
  audit_ending(p, rows, cols);
  audit_panels(a, rows);
  audit_repeats(p);
  for (int i = 0; i < a->action->map_count; i++) audit_reach(a, i, s);
  audit_product(a, &p->common, audit_math(a, rows / 64 * cols, width));
}

// Every element is read, and every element of the planes is written, with zeros past the end of K.
void audit_planes(audit* a) {
  const tl_planes_params* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  const tl_operand *from = &p->from, *to = &p->to;
  const int64_t outer = launch->grid / p->blocks / p->inner, width = (int64_t)p->units * TL_PLANES_UNIT;
  CHECK(launch->block == TL_PLANES_THREADS && launch->grid == outer * p->inner * p->blocks);
  CHECK(p->blocks == tl_divide_up((int64_t)p->lines * p->units, TL_PLANES_THREADS));
  CHECK(p->lines >= from->lines && width >= from->width && (from->mn_major ? p->lines : width) % TL_STAGE_K == 0);
  CHECK(to->mn_major == from->mn_major && to->lines == p->lines * (from->mn_major ? TL_PLANES : 1));
  CHECK(to->width == width * (from->mn_major ? 1 : TL_PLANES) && to->line >= to->width);
  CHECK(!to->outer == !from->outer && !to->inner == !from->inner);
  audit_lines(a, READS, from, TL_F32, outer, p->inner), audit_lines(a, TEMPORARY, to, TL_BF16, outer, p->inner);
  CHECK(!a->planes[1]);
  a->planes[a->planes[0] != NULL] = to;
}
