// The rules of the kernels of the routing ops and of rope.
#include <string.h>

#include "abi/routing.h"
#include "audit.h"
#include "plan/glue.h"
#include "reference/rope.h"

static bool is_reference(const audit* a) { return strstr(a->action->launch.module, "reference"); }

// A list's table lies in no tensor, so these draw only tensors.
static void audit_positions(const audit* a, const tl_bounded_positions* p) {
  CHECK(p->count == 0 || p->bound > 0);
  audit_run(a, READS, p->indices.at, p->count * sizeof(int32_t));
}

static void audit_entries(const audit* a, const uint64_t* entries, int64_t count) {
  audit_run(a, TEMPORARY, entries, count * sizeof *entries);
}

// The passes take each digit in turn, up to the greatest position's last.
void audit_sort(audit* a) {
  const tl_sort_pass* p = a->action->params;
  const tl_launch* launch = &a->action->launch;
  audit_positions(a, &p->positions), audit_entries(a, p->to, p->positions.count);
  if (is_reference(a)) return audit_threads(a, p->positions.count);
  CHECK(p->warp_share % (32 * TL_SORT_BATCH) == 0 && !p->from == (p->shift == 0) && p->from != p->to);
  CHECK(launch->grid == tl_divide_up(p->positions.count, (int64_t)p->warp_share * launch->block / 32));
  CHECK(!p->counts == (launch->grid == 1));
  if (p->counts) audit_run(a, TEMPORARY, p->counts, launch->grid * TL_SORT_DIGITS * sizeof(int32_t));
  if (strstr(launch->kernel, "count") || (p->positions.bound - 1) >> p->shift < TL_SORT_DIGITS) return;
  const tl_sort_pass* next = a->action->next->params;
  CHECK(strstr(a->action->next->launch.kernel, "sort_") && next->from == p->to &&
        next->shift == p->shift + TL_SORT_BITS);
}

void audit_route(audit* a) {
  const tl_route_problem* p = a->action->params;
  audit_entries(a, p->sorted, p->pairs), audit_threads(a, p->pairs + 1LL);
  audit_run(a, WRITES, p->offsets.data, (p->experts + 1LL) * sizeof(int32_t));
  audit_run(a, WRITES, p->gather.data, p->pairs * sizeof(int32_t));
  audit_run(a, WRITES, p->slots.data, p->pairs * sizeof(int32_t));
}

void audit_grouping(audit* a) {
  const tl_grouping_problem* p = a->action->params;
  audit_entries(a, p->sorted, p->count), audit_threads(a, p->count + 1LL);
  audit_run(a, TEMPORARY, p->table, (3LL * p->count + 1) * sizeof *p->table);
}

void audit_topk(audit* a) {
  const tl_topk_problem* p = a->action->params;
  const int64_t last = p->rows.columns - (p->chunks - 1LL) * TL_TOPK_CHUNK;
  const int64_t given = is_reference(a) ? p->k : (p->chunks - 1LL) * p->k + tl_least(last, p->k);
  audit_row_operand(a, READS, &p->rows, &p->x, p->rows.columns);
  audit_row_operand(a, TEMPORARY, &p->rows, &p->origins, p->rows.columns);
  audit_row_operand(a, WRITES, &p->rows, &p->values, given),
      audit_row_operand(a, WRITES, &p->rows, &p->positions, given);
  audit_threads(a, p->rows.count * (is_reference(a) ? p->rows.columns : 32 * p->chunks));
  if (is_reference(a)) return;
  CHECK(last > 0 && last <= TL_TOPK_CHUNK && p->x.column_stride == 1 && p->values.dtype == p->x.dtype);
  CHECK(strstr(a->action->launch.kernel, tl_format("_%d", 8 * tl_dtype_size(p->x.dtype)).s));
  CHECK(p->chunks == 1 ? !a->action->next : ((tl_topk_problem*)a->action->next->params)->rows.columns == given);
}

// An operand of a walk, with one more axis.
static void audit_walked(const audit* a, use how, const tl_walk* walk, int operand, int64_t size, int64_t stride) {
  const tl_walk_operand* o = &walk->operands[operand];
  int64_t sizes[TL_MAX_RANK + 1] = {size}, strides[TL_MAX_RANK + 1] = {stride};
  memcpy(sizes + 1, walk->shape, sizeof walk->shape), memcpy(strides + 1, o->strides, sizeof o->strides);
  audit_memory(a, how, o->data, o->dtype, walk->rank + 1, sizes, strides);
}

// The kernels' parameters start with the reference's.
void audit_move(audit* a) {
  const tl_move_params* params = a->action->params;
  const tl_move_problem* p = &params->problem;
  const tl_walk_operand *to = &p->row.operands[0], *from = to + 1;
  const int64_t last = tl_walk_offsets(&p->listed, 0, p->listed.count - 1).of[1];
  CHECK(p->listed.count * p->terms == p->positions.count);
  audit_positions(a, &p->positions);
  audit_walked(a, p->scatters ? WRITES : READS, &p->row, !p->scatters, p->positions.bound, p->indexed_stride);
  audit_walked(a, p->scatters ? READS : WRITES, &p->row, p->scatters, 2, last);
  if (p->sums) audit_walked(a, READS, &p->listed, 2, p->terms, p->weight_stride);
  if (p->sorted) audit_entries(a, p->sorted, p->positions.count);
  if (is_reference(a)) return audit_threads(a, p->listed.count * p->row.count);

  const int size = tl_dtype_size(to->dtype);
  const int64_t covered =
      ((int64_t)params->pieces << params->lane_shift) * (p->sums ? 1 : TL_MOVE_AT_ONCE) * TL_COPY_CHUNK;
  const int64_t lines = p->listed.count * params->lines_a_row;
  CHECK(to->dtype == from->dtype && (p->row.count == 1 || (to->strides[0] == 1 && from->strides[0] == 1)));
  CHECK(!p->sums || p->listed.operands[2].dtype == to->dtype || p->listed.operands[2].dtype == TL_F32);
  CHECK(a->action->launch.grid == tl_divide_up(lines * params->pieces, TL_GLUE_THREADS >> params->lane_shift));
  for (int64_t i = 0; i < tl_least(lines, 70); i++) {
    const int64_t row = i / params->lines_a_row, line = tl_walk_offsets(&p->row, 1, i % params->lines_a_row).of[0];
    const int64_t start =
        p->scatters ? row % p->positions.bound * p->indexed_stride : tl_walk_offsets(&p->listed, 0, row).of[1];
    CHECK(((uintptr_t)to->data + (start + line) * size) % params->alignment + p->row.shape[0] * size <= covered);
  }
}

static void audit_table(const audit* a, const tl_rope_problem* p, const tl_rope_table* t) {
  audit_memory(a, READS, t->data, t->dtype, 2, (int64_t[]){p->positions.bound, p->pairs},
               (int64_t[]){t->row_stride, t->column_stride});
  if (is_reference(a)) return;
  CHECK(t->dtype == p->cos.dtype && (t->dtype == TL_F32 || t->dtype == p->rows.operands[0].dtype) &&
        t->column_stride == 1);
  CHECK(((uintptr_t)t->data | (p->positions.bound > 1) * t->row_stride * tl_dtype_size(t->dtype)) % 16 == 0);
}

void audit_rope(audit* a) {
  const tl_rope_params* params = a->action->params;
  const tl_rope_problem* p = &params->problem;
  const int share = is_reference(a) ? 1 : params->share;
  CHECK(p->rows.count * share * p->width == tl_count_of(a->call->outputs[0]));
  CHECK(tl_walk_offsets(&p->rows, 0, p->rows.count - 1).of[2] <
        (p->positions.indices.at ? p->positions.count : p->positions.bound));
  audit_positions(a, &p->positions), audit_table(a, p, &p->cos), audit_table(a, p, &p->sin);
  audit_threads(a, p->rows.count * (is_reference(a) ? tl_rope_units(p) : params->units));
  for (int i = 0; i < 2; i++) {
    const tl_walk_operand* o = &p->rows.operands[i];
    int64_t strides = share > 1 ? params->share_strides[i] : 0;
    audit_walked(a, i ? READS : WRITES, &p->rows, i, 2, (share - 1) * strides + (p->width - 1) * p->column_strides[i]);
    for (int axis = 0; axis < p->rows.rank; axis++) strides |= o->strides[axis];
    const uint64_t bits = (uintptr_t)o->data | (strides | p->width | p->pairs) * tl_dtype_size(o->dtype);
    CHECK(is_reference(a) || (bits % 16 == 0 && p->column_strides[i] == 1));
  }
}
