// A traced :map function, as the reference evaluates it: a list of nodes, each of which may use earlier ones.
#pragma once

#include "core/types.h"

enum { TL_MAX_NODES = 128 };

typedef enum {
  TL_NODE_INPUT,  // x if `constant` is 0, and otherwise that argument
  TL_NODE_CONSTANT,
  TL_NODE_NEGATE,
  TL_NODE_ABS,
  TL_NODE_EXP,
  TL_NODE_LOG,
  TL_NODE_SQRT,
  TL_NODE_RSQRT,
  TL_NODE_TANH,
  TL_NODE_ERF,
  TL_NODE_SIGMOID,
  TL_NODE_SIN,
  TL_NODE_COS,
  TL_NODE_FLOOR,
  TL_NODE_ROUND,  // ties go to even
  TL_NODE_ADD,
  TL_NODE_SUBTRACT,
  TL_NODE_MULTIPLY,
  TL_NODE_DIVIDE,
  TL_NODE_POW,
  TL_NODE_MIN,
  TL_NODE_MAX,
  TL_NODE_LT,  // comparisons give 1 or 0
  TL_NODE_LE,
  TL_NODE_EQ,
  TL_NODE_NE,
  TL_NODE_WHERE,
} tl_node_kind;

typedef struct {
  tl_node_kind kind;
  uint8_t operands[3];
  bool last;  // this node is the result
  double constant;
} tl_node;
