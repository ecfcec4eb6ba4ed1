// The CPU's loops around the references that take one element, or one row, at a time.
#include <stdlib.h>
#include <string.h>

#include "reference/attention.h"
#include "reference/copy_blocks.h"
#include "reference/cross_entropy.h"
#include "reference/glue.h"
#include "reference/host.h"
#include "reference/norm.h"
#include "reference/random.h"
#include "reference/rope.h"
#include "reference/routing.h"
#include "reference/softmax.h"

void tl_softmax_on_cpu(const void* params) {
  const tl_softmax_problem* problem = params;
  for (int64_t row = 0; row < problem->rows; row++) tl_softmax_reference_row(problem, row, 0, 1);
}

void tl_attention_on_cpu(const void* params) {
  const tl_attention_problem* problem = params;
  tl_team_memory memory;
  for (int64_t team = 0; team < problem->teams; team++) tl_attention_team(problem, team, &memory, 0, 1);
}

void tl_norm_on_cpu(const void* params) {
  const tl_norm_reference* r = params;
  if (r->pass == TL_NORM_COLUMNS) {
    for (int64_t column = 0; column < r->problem.rows.columns; column++) tl_norm_reference_column(r, column);
  } else {
    for (int64_t row = 0; row < r->problem.rows.count; row++) tl_norm_reference_row(r, row, 0, 1);
  }
}

void tl_cross_entropy_on_cpu(const void* params) {
  const tl_cross_entropy_problem* problem = params;
  for (int64_t row = 0; row < problem->rows.count; row++) tl_cross_entropy_reference_row(problem, row, 0, 1);
}

static void copy_rows(const tl_walk* walk) {
  const int64_t size = tl_dtype_size(walk->operands[0].dtype);
  char *to = walk->operands[0].data, *from = walk->operands[1].data;
  for (int64_t row = 0; row < walk->count / walk->shape[0]; row++) {
    const tl_offsets at = tl_walk_offsets(walk, 1, row);
    memmove(to + at.of[0] * size, from + at.of[1] * size, (size_t)(walk->shape[0] * size));
  }
}

void tl_pointwise_on_cpu(const void* params) {
  const tl_pointwise_problem* problem = params;
  const tl_walk* walk = &problem->walk;
  if (tl_moves_bits(problem) && walk->operands[0].strides[0] == 1 && walk->operands[1].strides[0] == 1) {
    copy_rows(walk);
  } else {
    for (int64_t i = 0; i < walk->count; i++) tl_pointwise_element(problem, i);
  }
}

void tl_reduce_on_cpu(const void* params) {
  const tl_reduce_problem* problem = params;
  for (int64_t i = 0; i < problem->walk.count * problem->parts; i++) tl_reduce_element(problem, i);
}

void tl_index_add_on_cpu(const void* params) {
  const tl_index_add_problem* problem = params;
  for (int64_t i = 0; i < problem->groups * problem->walk.count; i++) tl_index_add_element(problem, i);
}

static int compare_entries(const void* a, const void* b) {
  return (*(const uint64_t*)a > *(const uint64_t*)b) - (*(const uint64_t*)a < *(const uint64_t*)b);
}

void tl_sort_on_cpu(const void* params) {
  const tl_sort_pass* pass = params;
  for (int i = 0; i < pass->positions.count; i++) pass->to[i] = tl_entry_of(tl_bounded_at(&pass->positions, i), i);
  qsort(pass->to, (size_t)pass->positions.count, sizeof *pass->to, compare_entries);
}

void tl_topk_on_cpu(const void* params) {
  const tl_topk_problem* problem = params;
  for (int64_t i = 0; i < problem->rows.count * problem->rows.columns; i++) tl_topk_element(problem, i);
}

void tl_route_on_cpu(const void* params) {
  const tl_route_problem* problem = params;
  for (int64_t row = 0; row <= problem->pairs; row++) tl_route_element(problem, row);
}

void tl_grouping_on_cpu(const void* params) {
  const tl_grouping_problem* problem = params;
  for (int64_t i = 0; i <= problem->count; i++) tl_grouping_element(problem, i);
}

void tl_move_on_cpu(const void* params) {
  const tl_move_problem* problem = params;
  for (int64_t i = 0; i < problem->listed.count * problem->row.count; i++) tl_move_rows_element(problem, i);
}

void tl_rope_on_cpu(const void* params) {
  const tl_rope_problem* problem = params;
  for (int64_t i = 0; i < problem->rows.count * tl_rope_units(problem); i++) tl_rope_element(problem, i);
}

void tl_draw_on_cpu(const void* params) {
  const tl_draw_problem* problem = params;
  for (int64_t group = 0; group * TL_DRAW_GROUP < problem->count; group++) tl_draw_group(problem, group);
}

void tl_copy_blocks_on_cpu(const void* params) {
  const tl_copy_blocks_problem* problem = params;
  for (int64_t i = 0; i < problem->count; i++) tl_copy_block_element(problem, i);
}
