// Chooses the kernel for take and index_copy.
#include "abi/routing.h"
#include "ops/positions.h"
#include "plan/routing/sort.h"
#include "plan/rows/rows.h"

enum {
  LINE_BYTES = 128,
  FEW_POSITIONS = 128,  // index_copy's threads look through so many for a repeat, sooner than wait for a sort
};

// The axes of t from `first` to below `end`, at the start of the others.
static tl_tensor axes_of(const tl_tensor* t, int first, int end) {
  tl_tensor part = *t;
  part.rank = end - first;
  for (int axis = first; axis < end; axis++)
    part.shape[axis - first] = t->shape[axis], part.strides[axis - first] = t->strides[axis];
  return part;
}

static int describe_problem(tl_plan* plan, const tl_call* call, const tl_tensor* weights, tl_move_problem* p) {
  const tl_move_call* m = &call->move;
  const tl_tensor *out = call->outputs[0], *source = call->inputs[m->scatters];
  const tl_tensor *indexed = m->scatters ? out : source, *listed = m->scatters ? source : out;
  const int row_axes = indexed->rank - 1, list_axes = listed->rank - row_axes;
  const tl_tensor to = axes_of(out, out->rank - row_axes, out->rank),
                  from = axes_of(source, source->rank - row_axes, source->rank);
  const tl_tensor rows = axes_of(listed, 0, list_axes), factors = weights ? axes_of(weights, 0, list_axes) : rows;
  const tl_dims list = tl_dims_of(&rows);
  const tl_tensor in_order = tl_contiguous(NULL, TL_I32, rows.device, &list);
  *p = (tl_move_problem){tl_walk_over(&to, &from, NULL),
                         tl_walk_over(&in_order, &rows, weights ? &factors : NULL),
                         indexed->strides[0],
                         .terms = 1,
                         .sums = m->sums,
                         .scatters = m->scatters};
  if (weights) p->terms = (int32_t)weights->shape[list_axes], p->weight_stride = weights->strides[list_axes];
  return tl_plan_bounded(plan, call, &m->positions, indexed->shape[0], &p->positions);
}

static bool moves_chunks(const tl_move_problem* p) {
  const tl_walk_operand *to = &p->row.operands[0], *from = to + 1;
  const bool is_contiguous = p->row.count == 1 || (to->strides[0] == 1 && from->strides[0] == 1);
  return is_contiguous && to->dtype == from->dtype && (!p->sums || to->dtype <= TL_F32);
}

// Whether every line of the destination, or else of the source, starts at a multiple of so many bytes.
static bool is_aligned(const tl_move_problem* p, bool source, int bytes) {
  const tl_walk_operand* side = &p->row.operands[source];
  const bool is_indexed = p->scatters != source;
  int64_t strides = is_indexed ? p->indexed_stride : 0;
  for (int axis = 1; axis < p->row.rank; axis++) strides |= side->strides[axis];
  for (int axis = 0; axis < p->listed.rank && !is_indexed; axis++) strides |= p->listed.operands[1].strides[axis];
  return ((uintptr_t)side->data | (uint64_t)strides * tl_dtype_size(side->dtype)) % bytes == 0;
}

// Long lines are cut at those of the caches. Pieces are as wide as leaves few threads idle in a line's last.
static int plan_chunks(tl_plan* plan, const tl_move_problem* p) {
  static const char* const SUMS[] = {"sum_rows_bf16", "sum_rows_f16", "sum_rows_f32"};
  const tl_dtype dtype = p->row.operands[0].dtype;
  const int64_t bytes = p->row.shape[0] * tl_dtype_size(dtype);
  tl_move_params params = {*p, p->row.count / p->row.shape[0],
                           .alignment = bytes >= 64LL * LINE_BYTES ? LINE_BYTES : TL_COPY_CHUNK};
  const int64_t lead = is_aligned(p, false, params.alignment) ? 0 : params.alignment - tl_dtype_size(dtype);
  const int64_t chunks = tl_divide_up(bytes + lead, TL_COPY_CHUNK),
                threads = tl_divide_up(chunks, p->sums ? 1 : TL_MOVE_AT_ONCE);
  int64_t lanes = tl_least(tl_power_above(tl_most(threads, tl_least(chunks, 4))), 32);
  while (lanes * TL_COPY_CHUNK > LINE_BYTES && 8 * tl_round_up(threads, lanes) > 9 * threads) lanes /= 2;
  params.lane_shift = __builtin_ctzll((uint64_t)lanes), params.pieces = (int32_t)tl_divide_up(threads, lanes);
  const bool whole =
      bytes % TL_COPY_CHUNK == 0 && is_aligned(p, false, TL_COPY_CHUNK) && is_aligned(p, true, TL_COPY_CHUNK);
  const tl_launch launch = tl_early_launch("routing/move",
                                           p->sums ? SUMS[dtype]
                                           : whole ? "move_whole_chunks"
                                                   : "move_rows",
                                           p->listed.count * params.lines_a_row * params.pieces * lanes);
  return TL_PLAN_KERNEL(plan, launch, &params);
}

// index_copy visits only the rows that are named, so a result that lies apart from its base first gets a copy of it.
static int plan_move(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_move_call* m = &call->move;
  const bool reference = choice->backend == TL_REFERENCE;
  tl_tensor weights = *call->inputs[m->sums];
  tl_move_problem p;
  if (m->scatters && !tl_same(call->outputs[0], call->inputs[0]))
    TL_TRY(tl_plan_copy(plan, call->outputs[0], call->inputs[0], 0));
  if (m->sums && !reference && call->inputs[0]->dtype <= TL_F32 &&
      weights.dtype != tl_dtype_beside(call->inputs[0]->dtype, &weights)) {
    TL_TRY(tl_plan_clone(plan, &weights, TL_F32, &weights));
  }
  TL_TRY(describe_problem(plan, call, m->sums ? &weights : NULL, &p));
  if (m->scatters && (reference || p.positions.count > FEW_POSITIONS))
    TL_TRY(tl_plan_sort(plan, &p.positions, reference, &p.sorted));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_move_on_cpu, &p);
  if (!reference && moves_chunks(&p)) return plan_chunks(plan, &p);
  return TL_PLAN_KERNEL(plan, tl_glue_launch("reference/routing", "move_rows_f64", p.listed.count * p.row.count), &p);
}

const tl_planner tl_move_planner = {.plan = plan_move};
