// The problems of the glue ops, and what each means for one element of its result.
#pragma once

#include "abi/glue.h"
#include "core/walk.h"
#include "reference/element.h"

#define TL_F32_ULP 0x1p-23

// The walk's operands are out, a and b.
typedef struct {
  tl_walk walk;
  tl_pointwise_op op;
  double scalar;
} tl_pointwise_problem;

// The walk's operands are the first elements of x's and of out's rows.
typedef struct {
  tl_walk walk;
  tl_reduction reduction;
  int64_t length, stride;  // of x's rows
  int64_t parts, part_length, part_stride;
} tl_reduce_problem;

// The walk's operands are the first rows of out, base and src.
typedef struct {
  tl_walk walk;
  int64_t groups, row_strides[TL_WALK_OPERANDS];
  const int64_t* table;
} tl_index_add_problem;

TL_SHARED double tl_magnitude(double x) { return x <= 0 ? 0 - x : x; }

TL_SHARED double tl_operand_get(const tl_walk_operand* operand, int64_t offset) {
  return tl_get(operand->data, operand->dtype, offset);
}

TL_SHARED double tl_pointwise_value(tl_pointwise_op op, double a, double b) {
  switch (op) {
    case TL_POINTWISE_ADD: return a + b;
    case TL_POINTWISE_SUBTRACT: return a - b;
    case TL_POINTWISE_MULTIPLY: return a * b;
    case TL_POINTWISE_DIVIDE: return a / b;
    case TL_POINTWISE_NEGATE: return -a;
    case TL_POINTWISE_ABS: return tl_magnitude(a);
    default: return a;
  }
}

// Copies one element 16 bits at a time, which keeps the payload of a NaN and the whole of a large integer.
TL_SHARED void tl_move_bits(const tl_walk_operand* to, const tl_walk_operand* from, tl_offsets at) {
  const int halves = tl_dtype_size(to->dtype) / 2;
  if (halves == 0) ((uint8_t*)to->data)[at.of[0]] = ((const uint8_t*)from->data)[at.of[1]];
  for (int i = 0; i < halves; i++) {
    ((uint16_t*)to->data)[at.of[0] * halves + i] = ((const uint16_t*)from->data)[at.of[1] * halves + i];
  }
}

TL_SHARED bool tl_moves_bits(const tl_pointwise_problem* problem) {
  const tl_walk_operand *out = &problem->walk.operands[0], *a = &problem->walk.operands[1];
  return problem->op == TL_POINTWISE_COPY && a->data && a->dtype == out->dtype;
}

TL_SHARED void tl_pointwise_element(const tl_pointwise_problem* problem, int64_t index) {
  const tl_walk_operand* operands = problem->walk.operands;
  const tl_offsets at = tl_walk_offsets(&problem->walk, 0, index);
  if (tl_moves_bits(problem)) {
    tl_move_bits(&operands[0], &operands[1], at);
    return;
  }
  const double a = operands[1].data ? tl_operand_get(&operands[1], at.of[1]) : problem->scalar;
  const double b = operands[2].data ? tl_operand_get(&operands[2], at.of[2]) : problem->scalar;
  const double value = tl_pointwise_value(problem->op, a, b);
  const bool sums = problem->op == TL_POINTWISE_ADD || problem->op == TL_POINTWISE_SUBTRACT;
  const double slack = TL_F32_ULP * (sums ? tl_magnitude(a) + tl_magnitude(b) : tl_magnitude(value));
  tl_put(operands[0].data, operands[0].dtype, at.of[0], value, problem->op == TL_POINTWISE_COPY ? 0 : slack);
}

TL_SHARED double tl_reduce_identity(tl_reduce_op op) {
  tl_f64_bits identity;
  identity.bits = op == TL_REDUCE_SUM ? 0 : (op == TL_REDUCE_MAX ? 0xfffULL : 0x7ffULL) << 52;
  return identity.value;
}

// NaN wins.
TL_SHARED double tl_reduce_combine(tl_reduce_op op, double total, double x) {
  if (op == TL_REDUCE_SUM) return total + x;
  return x != x || (op == TL_REDUCE_MAX ? x > total : x < total) ? x : total;
}

// `index` counts the rows first, then the parts.
TL_SHARED void tl_reduce_element(const tl_reduce_problem* problem, int64_t index) {
  const tl_reduction* how = &problem->reduction;
  const tl_walk_operand *x = &problem->walk.operands[0], *out = &problem->walk.operands[1];
  const int64_t part = index / problem->walk.count, first = part * problem->part_length;
  const tl_offsets at = tl_walk_offsets(&problem->walk, 0, index % problem->walk.count);
  double total = tl_reduce_identity(how->op), mass = 0;
  for (int64_t i = first; i < first + problem->part_length && i < problem->length; i++) {
    const double value = tl_operand_get(x, at.of[0] + i * problem->stride), term = how->square ? value * value : value;
    total = tl_reduce_combine(how->op, total, term);
    mass += tl_magnitude(term);
  }
  if (how->root) total = mass = __builtin_sqrt(total);
  if (how->mean) total /= (double)how->count, mass /= (double)how->count;
  // The kernels sum in float64 too, so only the order differs.
  const double slack = how->op == TL_REDUCE_SUM ? 0x1p-36 * mass : 0;
  tl_put(out->data, out->dtype, at.of[1] + part * problem->part_stride, total, slack);
}

TL_SHARED void tl_index_add_element(const tl_index_add_problem* problem, int64_t index) {
  const tl_walk_operand *out = &problem->walk.operands[0], *base = out + 1, *src = out + 2;
  const int64_t group = index / problem->walk.count, row = problem->table[problem->groups + 1 + group];
  const int64_t first = problem->table[group], end = problem->table[group + 1];
  if (first == end) return;
  const tl_offsets at = tl_walk_offsets(&problem->walk, 0, index % problem->walk.count);
  double total = tl_operand_get(base, at.of[1] + row * problem->row_strides[1]), mass = tl_magnitude(total);
  for (int64_t i = first; i < end; i++) {
    const double term = tl_operand_get(src, at.of[2] + problem->table[i] * problem->row_strides[2]);
    total += term;
    mass += tl_magnitude(term);
  }
  const double slack = TL_F32_ULP * (double)(end - first) * mass;
  tl_put(out->data, out->dtype, at.of[0] + row * problem->row_strides[0], total, slack);
}
