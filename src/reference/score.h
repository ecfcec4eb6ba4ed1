// What attention's score chain does to one score, in float64, and the slope of that.
#pragma once

#include "abi/attention/reference.h"
#include "reference/chain.h"

// `at` is a sequence, a head, a query and a key.
TL_SHARED tl_expected tl_score_operand(const tl_instruction* step, tl_place at) {
  if (step->operand.data) return tl_given(tl_element_at(&step->operand, at));
  return tl_given(step->which == TL_BY_POSITION ? (double)tl_place_offset(&step->operand, at) : step->a);
}

TL_SHARED void tl_map_inputs(const tl_instruction* map, tl_place at, tl_expected x, tl_expected* inputs) {
  inputs[0] = x;
  for (int i = 1; map[i].kind == TL_STEP_ARGUMENT; i++) inputs[i] = tl_score_operand(&map[i], at);
}

TL_SHARED tl_expected tl_after_score_step(const tl_attention_problem* p, const tl_instruction* step, tl_place at,
                                          tl_expected x) {
  const double weight = step->a * (step->weight ? tl_get(step->weight, (tl_dtype)step->weight_dtype, 0) : 1);
  tl_expected inputs[1 + TL_MAX_ARGUMENTS];
  switch (step->kind) {
    case TL_STEP_AFFINE: return tl_sum_of(tl_product_of(x, tl_given(step->a)), tl_given(step->b));
    case TL_STEP_CLAMP: return tl_clamped(x, step->a, step->b);
    case TL_STEP_MUL: return tl_product_of(x, tl_score_operand(step, at));
    case TL_STEP_ADD:
      return weight == 0 ? x : tl_sum_of(x, tl_product_of(tl_given(weight), tl_score_operand(step, at)));
    case TL_STEP_ARGUMENT: return x;
    case TL_STEP_MAP: tl_map_inputs(step, at, x, inputs); return tl_evaluate_map(p->maps[step->which], inputs);
    default: x = tl_activated(step->kind, x);
  }
  x.slack += step->allowance * tl_finite_size(x.value);
  return x;
}

// The derivative of a node of a map by one of its operands, and how large the terms are that f32 makes it from.
TL_SHARED tl_expected tl_partial_of(tl_node_kind kind, int operand, double a, double b, double y) {
  double slope = 0, size = 0;
  switch (kind) {
    case TL_NODE_NEGATE: slope = -1; break;
    case TL_NODE_ABS: slope = (a > 0) - (a < 0); break;
    case TL_NODE_EXP: slope = y; break;
    case TL_NODE_LOG: slope = 1 / a; break;
    case TL_NODE_SQRT: slope = 0.5 / y; break;
    case TL_NODE_RSQRT: slope = -0.5 * pow(a, -1.5); break;
    case TL_NODE_TANH: slope = 1 / (cosh(a) * cosh(a)), size = 1; break;
    case TL_NODE_ERF: slope = 2 / sqrt(TL_PI) * exp(-a * a), size = 1; break;
    case TL_NODE_SIGMOID: slope = tl_sigmoid(a) * tl_sigmoid(-a), size = 1; break;
    case TL_NODE_SIN: slope = cos(a), size = 1; break;
    case TL_NODE_COS: slope = -sin(a), size = 1; break;
    case TL_NODE_ADD: slope = 1; break;
    case TL_NODE_SUBTRACT: slope = operand ? -1 : 1; break;
    case TL_NODE_MULTIPLY: slope = operand ? a : b; break;
    case TL_NODE_DIVIDE: slope = operand ? -a / (b * b) : 1 / b; break;
    case TL_NODE_POW: slope = operand ? (y == 0 ? 0 : y * log(a)) : b == 0 ? 0 : b * pow(a, b - 1); break;
    case TL_NODE_MIN: slope = (a < b) != operand; break;
    case TL_NODE_MAX: slope = (a > b) != operand; break;
    case TL_NODE_WHERE: slope = operand == (a != 0 ? 1 : 2); break;
    default: break;
  }
  const tl_expected partial = {slope, fabs(slope) + size};
  return partial;
}

TL_SHARED int tl_operands_of(tl_node_kind kind) {
  return kind == TL_NODE_WHERE ? 3 : kind >= TL_NODE_LT ? 0 : kind >= TL_NODE_ADD ? 2 : kind >= TL_NODE_NEGATE;
}

// A map's slope at x. What a choice passes over has no part in it, nor has what does not follow x.
TL_SHARED_ONCE tl_expected tl_map_slope_at(const tl_node* nodes, const tl_expected* inputs, double x) {
  double values[TL_MAX_NODES];
  tl_expected slopes[TL_MAX_NODES];  // with the size of their terms for slack
  values[0] = 0;
  for (int i = 0;; i++) {
    const tl_node node = nodes[i];
    const bool is_x = node.kind == TL_NODE_INPUT && node.constant == 0;
    const double a = values[node.operands[0]], b = values[node.operands[1]];
    values[i] = is_x                            ? x
                : node.kind == TL_NODE_INPUT    ? inputs[(int)node.constant].value
                : node.kind == TL_NODE_CONSTANT ? node.constant
                : node.kind == TL_NODE_WHERE    ? values[node.operands[a != 0 ? 1 : 2]]
                                                : tl_node_value(node.kind, a, b);
    slopes[i].value = slopes[i].slack = is_x;
    for (int k = 0; k < tl_operands_of(node.kind); k++) {
      const tl_expected inner = slopes[node.operands[k]], partial = tl_partial_of(node.kind, k, a, b, values[i]);
      if (inner.slack == 0 || partial.slack == 0) continue;
      slopes[i].value += partial.value * inner.value, slopes[i].slack += partial.slack * inner.slack;
    }
    if (node.last) return tl_within(slopes[i].value, 4 * TL_APPROXIMATION * slopes[i].slack);
  }
}

TL_SHARED tl_expected tl_map_slope(const tl_node* nodes, const tl_expected* inputs) {
  const double x = inputs[0].value, reach = tl_reach(inputs[0]);
  const tl_expected slope = tl_map_slope_at(nodes, inputs, x);
  return tl_between(slope.value, tl_map_slope_at(nodes, inputs, x - reach).value,
                    tl_map_slope_at(nodes, inputs, x + reach).value, slope.slack);
}

// A clamp passes the gradient at its bounds too.
TL_SHARED double tl_clamp_slope(const tl_instruction* step, double x) { return x >= step->a && x <= step->b; }

TL_SHARED tl_expected tl_score_step_slope(const tl_attention_problem* p, const tl_instruction* step, tl_place at,
                                          tl_expected x) {
  const double reach = tl_reach(x);
  tl_expected inputs[1 + TL_MAX_ARGUMENTS];
  switch (step->kind) {
    case TL_STEP_AFFINE: return tl_given(step->a);
    case TL_STEP_CLAMP:
      return tl_within(tl_clamp_slope(step, x.value), fmin(fabs(x.value - step->a), fabs(x.value - step->b)) <= reach);
    case TL_STEP_MUL: return tl_score_operand(step, at);
    case TL_STEP_ADD:
    case TL_STEP_ARGUMENT: return tl_exactly(1);
    case TL_STEP_MAP: tl_map_inputs(step, at, x, inputs); return tl_map_slope(p->maps[step->which], inputs);
    default: x = tl_slope_of(step->kind, x);
  }
  x.slack += 2 * step->allowance * (1 - x.value);  // only tanh has an allowance
  return x;
}

// The score of a product of a query and a key. Unless `slope` is NULL, that is multiplied by the chain's.
TL_SHARED tl_expected tl_score_of(const tl_attention_problem* p, tl_place at, tl_expected product, tl_expected* slope) {
  tl_expected x = tl_product_of(product, tl_given(p->scale));
  for (const tl_instruction* step = p->score.steps; step < p->score.steps + p->score.length; step++) {
    const bool was_lost = isinf(x.slack);
    if (slope) *slope = tl_product_of(*slope, tl_score_step_slope(p, step, at, x));
    x = tl_after_score_step(p, step, at, x);
    if (was_lost) x.slack = INFINITY;
  }
  return x;
}
