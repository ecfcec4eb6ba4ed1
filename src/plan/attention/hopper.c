// The Hopper kernels' part of attention's plan: describing the operands to TMA, and the launch.
#include "plan/attention/parts.h"
#include "plan/variant.h"

enum { LINE_BYTES = 128, LINE_ELEMENTS = 64 };

_Static_assert(sizeof(tl_hopper_attention_params) <= 4096, "older drivers take no more of a kernel's arguments");

// The map starts a box before the operand does, though nothing there is read: see the loader. TMA wants a valid stride
// even for an axis of one element, which is what a broadcast axis becomes.
static tl_tensor_map_spec map_of(const tl_lines* o, int box_rows, int box_heads) {
  const tl_matrix* m = &o->matrix;
  const int64_t line = m->row ? m->row : LINE_ELEMENTS;
  return (tl_tensor_map_spec){
      .data = tl_moved(*m, -box_rows * line).data,
      .dtype = m->dtype,
      .rank = 5,
      .swizzle = LINE_BYTES,
      .sizes = {o->width, box_rows, o->rows + 1, m->inner ? o->heads : 1, m->outer ? o->batches : 1},
      .strides = {1, line, line, m->inner ? m->inner : line, m->outer ? m->outer : line},
      .box = {LINE_ELEMENTS, box_rows, 1, box_heads, 1}};
}

int tl_plan_hopper_attention(tl_plan* plan, const tl_attention_kernel* kernel, const tl_lines* const operands[4],
                             const tl_attention_params* params, struct tl_map* const* maps) {
  const tl_attention_schedule* s = &params->schedule;
  const int page = s->sequences.page;
  tl_hopper_attention_params p = {.box_rows = page ? tl_min(page & -page, kernel->step) : kernel->step,
                                  .common = *params};
  p.counter = plan->places.counters;
  tl_tensor_map_spec specs[4] = {0};
  for (int i = 0; i < 4 && operands[i]; i++) {
    specs[i] = i < 2 ? map_of(operands[i], p.box_rows, 1) : map_of(operands[i], 1 << s->shift, s->tile_heads);
    p.has_heads[i] = operands[i]->matrix.inner, p.has_batches[i] = operands[i]->matrix.outer;
  }
  const tl_action action = {.launch = {kernel->module, kernel->name, tl_min(s->size, plan->card->sms), kernel->threads,
                                       .shared = kernel->shared_bytes, .early = true},
                            .maps = tl_plan_keep(plan, specs, sizeof specs),
                            .map_count = TL_COUNT(specs)};
  if (!action.maps) return -1;
  return tl_add_kernel(plan, &params->score, maps, (tl_kernel_source){kernel->source, .scores = true}, action, &p,
                       sizeof p);
}
