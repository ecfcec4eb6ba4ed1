// The Hopper kernels' part of a plan: describing the operands and the result to TMA, and the launch.
#include "abi/gemm/schedule.h"
#include "plan/gemm/backends.h"

enum { LINE_ELEMENTS = 64, PANEL_LINES = 64, MOST_BOX_LINES = 256, FEW_USERS = 256 };
enum { PREFETCHED_BYTES = 32 * 1024, SLOWEST_LOADER = 160 };  // the second in cycles a stage

// TMA wants a valid stride even for an axis of one element, which is what a broadcast axis becomes.
static void set_axis(tl_tensor_map_spec* spec, int axis, int64_t size, int64_t stride) {
  spec->sizes[axis] = stride ? size : 1;
  spec->strides[axis] = stride ? stride : LINE_ELEMENTS;
}

// Specs start zeroed. They are filled in place, since copying one that has just been written stalls the processor.
static void map_matrices(const tl_schedule* s, const tl_operand* o, tl_dtype dtype, int box_lines,
                         tl_tensor_map_spec* spec) {
  spec->data = o->data, spec->dtype = dtype, spec->rank = 4, spec->swizzle = TL_LINE_BYTES, spec->sizes[0] = o->width;
  spec->box[0] = TL_LINE_BYTES / tl_dtype_size(dtype), spec->box[1] = box_lines, spec->box[2] = spec->box[3] = 1;
  set_axis(spec, 1, o->lines, o->line);
  set_axis(spec, 2, (int64_t)s->inner * s->heads, o->inner);
  set_axis(spec, 3, s->outer, o->outer);
}

// The loader explains the third axis of the two special forms.
static void map_operand(const tl_product* gemm, const tl_operand* o, int box_lines, tl_tensor_map_spec* spec) {
  if (o->lines == 0 || o->width == 0) return;  // nothing will be loaded
  const bool in_planes = gemm->dtype == TL_F32 && !gemm->tf32;
  map_matrices(&gemm->schedule, o, in_planes ? TL_BF16 : gemm->dtype, box_lines, spec);
  spec->tf32 = gemm->tf32;
  if (o->source == TL_SOURCE_BLOCKS) {
    set_axis(spec, 1, o->width, o->line);
    set_axis(spec, 2, o->lines / o->width, o->line * o->width);
  } else if (gemm->schedule.shape == TL_SHAPE_K_GROUPS) {
    set_axis(spec, 2, o->lines, o->line);
  }
  // Fetching ahead pays for an operand that streams from memory once, and costs where L2 is the limit.
  const int users = o == &gemm->a ? gemm->schedule.n : gemm->schedule.m;
  spec->fetch_ahead = users <= FEW_USERS && o->source == TL_SOURCE_DENSE && o->line * 2 % 256 == 0;
}

// As high as it can be while each sharer has as many boxes as the next, and no box spans two runs of a layout's
// columns.
static int box_lines(const tl_product* gemm, const tl_operand* o, int lines, int sharers) {
  if (o->source == TL_SOURCE_BLOCKS) return PANEL_LINES;
  const bool lines_scattered =
      o->source == TL_SOURCE_COLUMNS && o->mn_major != (gemm->schedule.shape == TL_SHAPE_SAMPLED);
  if (!o->mn_major && !lines_scattered) return lines / sharers / (lines > MOST_BOX_LINES * sharers ? 2 : 1);
  int box = lines_scattered ? tl_min(gemm->sparsity.run, PANEL_LINES) : gemm->tf32 ? PANEL_LINES / 2 : PANEL_LINES;
  while (lines / box % sharers) box /= 2;
  return box;
}

// A box is `cols` columns of one slab: 16 lines of that many elements, or turned, that many lines of 16.
static void map_slabs(const tl_schedule* s, const tl_matrix* m, int64_t line, int width, int cols, bool turned,
                      tl_tensor_map_spec* spec) {
  const tl_operand operand = {m->data, m->outer,       m->inner, line, turned ? width : s->m, turned ? s->m : width,
                              false,   TL_SOURCE_DENSE};
  map_matrices(s, &operand, m->dtype, TL_SLAB_ROWS, spec);
  spec->box[turned] = cols, spec->box[!turned] = TL_SLAB_ROWS;
  spec->swizzle = turned ? TL_SLAB_ROWS * tl_dtype_size(m->dtype) : TL_LINE_BYTES;
}

static void map_blocks(const tl_schedule* s, const tl_matrix* m, const tl_layout* l, tl_tensor_map_spec* spec) {
  const tl_operand block = {m->data, m->outer, m->inner, m->row, l->block, l->block, false, TL_SOURCE_DENSE};
  map_matrices(s, &block, m->dtype, TL_SLAB_ROWS, spec);
  set_axis(spec, 2, l->nnz, m->inner);
}

static void map_panels(const tl_product* gemm, const tl_matrix* m, tl_tensor_map_spec* spec) {
  const tl_schedule* s = &gemm->schedule;
  const int width = s->n << gemm->panel_feed.widening;
  const tl_operand rows = {m->data, m->outer, m->inner, m->row, s->m, width, false, TL_SOURCE_DENSE};
  map_matrices(s, &rows, m->dtype, s->tile_m / 2, spec);
}

// The chain's last two steps store act(pre) and the gradient.
static void map_gradients(const tl_product* gemm, tl_tensor_map_spec maps[2]) {
  const tl_schedule* s = &gemm->schedule;
  const tl_matrix *post = &gemm->chain.steps[1].operand, *gradient = &gemm->chain.steps[2].operand;
  map_slabs(s, gradient, gradient->row, 2 * s->n, LINE_ELEMENTS, false, &maps[0]);
  map_slabs(s, post, post->row, s->n, LINE_ELEMENTS, false, &maps[1]);
}

// Tiles end in slabs of one width, or if they are all split, their shares do.
static void map_result(const tl_problem* problem, tl_hopper_params* p, tl_tensor_map_spec maps[2]) {
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const tl_instruction* last = &gemm->chain.steps[gemm->chain.length - 1];
  const tl_matrix* m = &last->operand;
  if (p->ending.way == TL_WAY_GRADIENT) return map_gradients(gemm, maps);
  if (last->kind != TL_STEP_SEND) return;
  const tl_result_form form = last->which / 3;
  if (form == TL_RESULT_BLOCKS) return map_blocks(s, m, problem->layout, maps);
  const bool turned = form == TL_RESULT_COLUMNS, gated = form == TL_RESULT_GATED;
  const int64_t line = turned ? m->col : m->row;
  const int cols = TL_LINE_BYTES / tl_dtype_size(m->dtype);
  p->last_slab = ((s->share && !s->unsplit ? tl_min(s->share, s->tile_n) : s->tile_n) >> gated) % cols;
  map_slabs(s, m, line, s->n >> gated, cols, turned, &maps[0]);
  if (p->last_slab) map_slabs(s, m, line, s->n >> gated, p->last_slab, turned, &maps[1]);
  if (gemm->chain.symmetric) map_slabs(s, m, line, s->n, LINE_ELEMENTS, true, &maps[1]);
}

// Ranks count down a cluster's columns first, so the blocks that share B are neighbours.
static void describe_feed(const tl_hopper_params* p, const tl_operand* o, int lines, tl_feed* feed) {
  const tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const int sharers = o == &gemm->a ? s->cluster_n : s->cluster_m, ranks_apart = o == &gemm->a ? s->cluster_m : 1;
  *feed = (tl_feed){.lines = lines, .box_lines = box_lines(gemm, o, lines, sharers)};
  feed->lines_apart = feed->box_lines * sharers, feed->simple = feed->lines_apart == lines && !o->mn_major;
  feed->dense = o->source == TL_SOURCE_DENSE, feed->mn_major = o->mn_major;
  feed->by_inner = o->inner, feed->by_outer = o->outer;
  feed->box_step[!o->mn_major] = feed->lines_apart;
  feed->stage_step[!o->mn_major] = -lines, feed->stage_step[o->mn_major] = p->slot_k;
  for (int i = 0; i < sharers; i++) feed->first_ranks |= (uint16_t)(1 << i * ranks_apart);
}

static void describe_stage(tl_hopper_params* p, const tl_gemm_config* c) {
  const tl_product* gemm = &p->common.gemm;
  const tl_operand* a = &gemm->a;
  if (!p->form) p->form = tl_form_of_product(gemm);
  p->slots_a_stage = tl_slots_a_stage(p->form / 4), p->slot_k = gemm->tf32 ? TL_STAGE_K / 2 : TL_STAGE_K;
  p->gathers = a->source == TL_SOURCE_GATHERED || (a->source == TL_SOURCE_BLOCKS && a->width < LINE_ELEMENTS);
  const tl_stage stage = tl_stage_of(c, p->form, a->source == TL_SOURCE_DENSE ? gemm->schedule.m : c->tile_m);
  p->narrower = (tl_kernel_for(c)->cols - stage.width) / stage.width_step;
  describe_feed(p, a, stage.lines[0], &p->feeds[0]), describe_feed(p, &gemm->b, stage.lines[1], &p->feeds[1]);
  p->b_at = stage.lines[0] * TL_LINE_BYTES;
  p->stage_bytes = (stage.lines[0] + stage.lines[1]) * TL_LINE_BYTES;
}

// A block that starts beside the previous launch has time to prefetch more of the operand that streams from memory.
// The ring first fills at 2.5 times the speed of the tensor cores, which take 32 results a cycle through a stage.
static void plan_start(tl_hopper_params* p, bool starts_early) {
  const tl_schedule* s = &p->common.gemm.schedule;
  const int users[] = {tl_ceil_div(s->n, tl_cluster_width(s)), tl_ceil_div(s->m, tl_cluster_height(s))};
  const int pace = p->feeds[0].lines * p->feeds[1].lines / 80;
  for (int i = 0; i < 2; i++) {
    tl_feed* feed = &p->feeds[i];
    feed->prefetched =
        starts_early && users[i] <= users[!i] ? tl_ceil_div(PREFETCHED_BYTES, feed->lines * TL_LINE_BYTES) : 1;
    feed->pace = pace > SLOWEST_LOADER ? pace : 0, feed->read_once = users[i] == 1;
  }
}

// FP8's loops take the tile's columns in passes. A symmetric result is sent by columns too.
static tl_kernel_source source_of(const tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  const uint32_t sender = 1U << p->ending.which;
  return (tl_kernel_source){kernel->source,
                            p->form,
                            p->narrower,
                            .wgmma_width = p->form < 4 * TL_MATH_FP8 ? tl_loop_width(p, kernel) : 0,
                            .senders = sender | (p->ending.symmetric ? sender << 3 * TL_RESULT_COLUMNS : 0),
                            .gathers = p->common.gemm.a.source != TL_SOURCE_DENSE,
                            .merges = p->has_parts,
                            .only_sends = tl_only_sends(&p->common.gemm),
                            .plain = p->plain};
}

_Static_assert(sizeof(tl_hopper_params) <= 4096, "older drivers take no more of a kernel's arguments");
_Static_assert(sizeof(tl_hopper_params) - offsetof(tl_hopper_params, common.gemm.chain) < sizeof(tl_program) + 64,
               "only padding may follow the chain");

int tl_plan_hopper(tl_plan* plan, const tl_problem* problem, tl_hopper_params* p, const tl_gemm_config* c) {
  tl_product* gemm = &p->common.gemm;
  const tl_schedule* s = &gemm->schedule;
  const tl_hopper_kernel* kernel = tl_kernel_for(c);
  const bool light = c->light && tl_can_be_light(c);
  p->pingpong = c->pingpong, p->sharers = tl_cluster_blocks(s), p->cluster_m = s->cluster_m;
  p->plain = tl_is_plain(s);
  p->has_parts = s->splits > 1 || gemm->partials, p->merges_in_cluster = s->merge == TL_MERGE_CLUSTER;
  tl_action action = {.launch = {kernel->module, kernel->name, .block = TL_HOPPER_THREADS,
                                 .cluster = p->sharers * (p->merges_in_cluster ? s->splits : 1),
                                 .shared = light ? TL_HOPPER_LIGHT_BYTES : TL_HOPPER_SHARED_BYTES, .early = true}};
  TL_TRY(tl_size_grid(plan->card, &p->common, 1, &action.launch));
  describe_stage(p, c);
  const tl_matrix panels = tl_take_panels(p, kernel, &action.launch, problem->batch_invariant);
  tl_choose_sender(gemm, kernel);
  tl_divide_shared_memory(p, kernel, &action.launch);
  tl_describe_ending(p, kernel);
  plan_start(p, light || action.launch.grid * 2 <= plan->card->sms);

  tl_tensor_map_spec* maps = tl_plan_maps(plan, &action, TL_COUNT(p->maps));
  if (!maps) return -1;
  if (!p->gathers) map_operand(gemm, &gemm->a, p->feeds[0].box_lines, &maps[0]);
  map_operand(gemm, &gemm->b, p->feeds[1].box_lines, &maps[1]);
  map_result(problem, p, maps + 2);
  if (p->panels) map_panels(gemm, &panels, &maps[TL_PANEL_MAP]);
  return tl_add_kernel(plan, &problem->program, problem->maps, source_of(p, kernel), action, p, sizeof *p);
}
