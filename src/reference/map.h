// A traced :map function in float64.
#pragma once

#include "abi/map.h"
#include "reference/activations.h"
#include "reference/slack.h"

TL_SHARED_ONCE double tl_node_value(tl_node_kind kind, double a, double b) {
  switch (kind) {
    case TL_NODE_NEGATE: return -a;
    case TL_NODE_ABS: return fabs(a);
    case TL_NODE_EXP: return exp(a);
    case TL_NODE_LOG: return log(a);
    case TL_NODE_SQRT: return sqrt(a);
    case TL_NODE_RSQRT: return 1 / sqrt(a);
    case TL_NODE_TANH: return tanh(a);
    case TL_NODE_ERF: return erf(a);
    case TL_NODE_SIGMOID: return tl_sigmoid(a);
    case TL_NODE_SIN: return sin(a);
    case TL_NODE_COS: return cos(a);
    case TL_NODE_FLOOR: return floor(a);
    case TL_NODE_ROUND: return rint(a);
    case TL_NODE_ADD: return a + b;
    case TL_NODE_SUBTRACT: return a - b;
    case TL_NODE_MULTIPLY: return a * b;
    case TL_NODE_DIVIDE: return a / b;
    case TL_NODE_POW: return pow(a, b);
    case TL_NODE_MIN: return isnan(a) || a < b ? a : b;
    case TL_NODE_MAX: return isnan(a) || a > b ? a : b;
    case TL_NODE_LT: return a < b;
    case TL_NODE_LE: return a <= b;
    case TL_NODE_EQ: return a == b;
    default: return a != b;
  }
}

// A comparison that f32 may decide either way has a slack of 1.
TL_SHARED tl_expected tl_comparison_of(tl_node_kind kind, tl_expected a, tl_expected b) {
  const double doubt = a.slack + b.slack;
  const tl_expected truth = {tl_node_value(kind, a.value, b.value),
                             doubt > 0 && fabs(a.value - b.value) <= doubt ? 1.0 : 0.0};
  return truth;
}

TL_SHARED tl_expected tl_choice_of(tl_expected condition, tl_expected yes, tl_expected no) {
  const tl_expected chosen = condition.value != 0 ? yes : no;
  if (condition.slack == 0 || condition.slack < fabs(condition.value)) return chosen;
  const tl_expected anything = {chosen.value, INFINITY};
  if (!isfinite(chosen.value) && yes.value != no.value) return anything;
  return tl_within(chosen.value, fabs(yes.value - no.value) + yes.slack + no.slack);
}

// But for sin and cos, the other nodes are monotonic in each operand, unless its slack spans the edge of their domain
// or a pole.
TL_SHARED tl_expected tl_function_of(tl_node_kind kind, tl_expected a, tl_expected b) {
  const bool edgy = kind == TL_NODE_LOG || kind == TL_NODE_SQRT || kind == TL_NODE_RSQRT || kind == TL_NODE_POW;
  const bool exponential = kind == TL_NODE_EXP || kind == TL_NODE_SIGMOID || kind == TL_NODE_TANH;
  const double value = tl_node_value(kind, a.value, b.value), da = exponential ? tl_reach(a) : a.slack;
  const tl_expected anything = {value, INFINITY};
  if (kind == TL_NODE_SIN || kind == TL_NODE_COS)
    return tl_within(value, fmin(a.slack, 2.0) + TL_APPROXIMATION * fabs(value));
  if (edgy && a.slack > fabs(a.value)) return anything;
  if (kind == TL_NODE_DIVIDE && b.slack > fabs(b.value)) return anything;
  const tl_expected by_a = tl_between(value, tl_node_value(kind, a.value - da, b.value),
                                      tl_node_value(kind, a.value + da, b.value), TL_APPROXIMATION * fabs(value));
  if (kind < TL_NODE_ADD) return by_a;
  return tl_between(value, tl_node_value(kind, a.value, b.value - b.slack),
                    tl_node_value(kind, a.value, b.value + b.slack), by_a.slack);
}

// A number that the kernel holds as an f32.
TL_SHARED tl_expected tl_given(double value) {
  const tl_expected x = {value, isfinite(value) ? fabs(value - (float)value) : 0};
  return x;
}

// Arithmetic on positions is exact, so that comparing them leaves no doubt.
TL_SHARED bool tl_is_exact(tl_node_kind kind, tl_expected a, tl_expected b, double value) {
  const bool is_binary = kind == TL_NODE_ADD || kind == TL_NODE_SUBTRACT || kind == TL_NODE_MULTIPLY ||
                         kind == TL_NODE_MIN || kind == TL_NODE_MAX;
  const bool is_unary = kind == TL_NODE_NEGATE || kind == TL_NODE_ABS || kind == TL_NODE_FLOOR || kind == TL_NODE_ROUND;
  const bool has_exact_operands = a.slack == 0 && (is_binary ? b.slack == 0 : is_unary);
  return has_exact_operands && value == floor(value) && fabs(value) <= 0x1p24;
}

// `inputs` are x and the arguments.
TL_SHARED tl_expected tl_evaluate_map(const tl_node* nodes, const tl_expected* inputs) {
  tl_expected values[TL_MAX_NODES];
  values[0] = tl_exactly(0);  // what an unused operand names
  for (int i = 0;; i++) {
    const tl_node node = nodes[i];
    const tl_expected a = values[node.operands[0]], b = values[node.operands[1]], minus_b = {-b.value, b.slack};
    switch (node.kind) {
      case TL_NODE_INPUT: values[i] = inputs[(int)node.constant]; break;
      case TL_NODE_CONSTANT: values[i] = tl_given(node.constant); break;
      case TL_NODE_ADD: values[i] = tl_sum_of(a, b); break;
      case TL_NODE_SUBTRACT: values[i] = tl_sum_of(a, minus_b); break;
      case TL_NODE_MULTIPLY: values[i] = tl_product_of(a, b); break;
      case TL_NODE_WHERE: values[i] = tl_choice_of(a, b, values[node.operands[2]]); break;
      default:
        values[i] = node.kind >= TL_NODE_LT ? tl_comparison_of(node.kind, a, b) : tl_function_of(node.kind, a, b);
    }
    if (tl_is_exact(node.kind, a, b, values[i].value)) values[i].slack = 0;
    if (node.kind != TL_NODE_WHERE && (isinf(a.slack) || isinf(b.slack))) values[i].slack = INFINITY;
    if (node.last) return values[i];
  }
}
