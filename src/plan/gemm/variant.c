// The kernel for a chain that has maps: the same source as the precompiled one, with the traced functions written out
// in CUDA and everything that the call does not use left out.
#include <string.h>

#include "core/memo.h"
#include "ops/chain.h"
#include "plan/gemm/backends.h"

typedef struct {
  uint64_t hash;
  int64_t count;                    // of arguments
  int8_t dtypes[TL_MAX_ARGUMENTS];  // or -1 for a number
} map_use;

typedef struct {
  tl_variant variant;
  const tl_map* maps[TL_MAX_CHAIN];  // by their numbers; one that this kernel does not run is NULL
  struct {                           // all that the text depends on
    uint64_t steps, dacts, forms, widths, dtypes, operands, gathers, merges, map_count;
    char source[128];
    map_use maps[TL_MAX_CHAIN];
  } key;
} recipe;

static const char* const EXPRESSIONS[] = {
    [TL_NODE_NEGATE] = "-t%d",
    [TL_NODE_ABS] = "fabsf(t%d)",
    [TL_NODE_EXP] = "fast_exp2(t%d * kLog2E)",
    [TL_NODE_LOG] = "logf(t%d)",
    [TL_NODE_SQRT] = "sqrtf(t%d)",
    [TL_NODE_RSQRT] = "rsqrtf(t%d)",
    [TL_NODE_TANH] = "hyperbolic_tangent(t%d).value",
    [TL_NODE_ERF] = "erff(t%d)",
    [TL_NODE_SIGMOID] = "logistic(t%d * -kLog2E)",
    [TL_NODE_ADD] = "t%d + t%d",
    [TL_NODE_SUBTRACT] = "t%d - t%d",
    [TL_NODE_MULTIPLY] = "t%d * t%d",
    [TL_NODE_DIVIDE] = "fast_quotient(t%d, t%d)",
    [TL_NODE_POW] = "powf(t%d, t%d)",
    [TL_NODE_MIN] = "min_nan(t%d, t%d)",
    [TL_NODE_MAX] = "max_nan(t%d, t%d)",
    [TL_NODE_LT] = "t%d < t%d",
    [TL_NODE_LE] = "t%d <= t%d",
    [TL_NODE_EQ] = "t%d == t%d",
    [TL_NODE_NE] = "t%d != t%d",
    [TL_NODE_WHERE] = "either(t%d != 0, t%d, t%d)",
};

static tl_text expression(const tl_node* node) {
  if (node->kind == TL_NODE_INPUT)
    return node->constant == 0 ? tl_format("x") : tl_format("v[%d]", (int)node->constant - 1);
  if (node->kind != TL_NODE_CONSTANT) {
    return tl_format(EXPRESSIONS[node->kind], node->operands[0], node->operands[1], node->operands[2]);
  }
  const float constant = (float)node->constant;
  int32_t bits = 0;
  memcpy(&bits, &constant, sizeof bits);
  return tl_format("__int_as_float(%d)", bits);
}

static void write_map(const tl_map* map, const map_use* use, int which, char* text, size_t capacity) {
  bool has_tensors = false;
  tl_append_text(text, capacity, "template <>\nstruct Map<%d> {\n  static constexpr int kDtypes[] = {", which);
  for (int i = 0; i < use->count; i++)
    tl_append_text(text, capacity, "%d, ", use->dtypes[i]), has_tensors |= use->dtypes[i] >= 0;
  tl_append_text(text, capacity,
                 "-1}, kArguments = %d;\n  static constexpr bool kHasTensors = %d;\n"
                 "  static TL_DEVICE float at(float x, const float* v) {\n",
                 (int)use->count, has_tensors);
  const int count = map ? (int)(map->nodes->bytes / (int64_t)sizeof(tl_node)) : 0;
  for (int i = 0; i < count; i++) {
    tl_append_text(text, capacity, "    const float t%d = %s;\n", i,
                   expression((const tl_node*)map->nodes->data + i).s);
  }
  tl_append_text(text, capacity, "    return %s;\n  }\n};\n", map ? tl_format("t%d", count - 1).s : "x");
}

static void write_source(const tl_variant* variant, char* text, size_t capacity) {
  const recipe* r = (const recipe*)variant;
  const char* const names[] = {"STEP_KINDS", "DACT_KINDS", "FORMS",   "TILE_WIDTHS",
                               "DTYPES",     "OPERANDS",   "GATHERS", "MERGES"};
  const uint64_t masks[] = {r->key.steps,  r->key.dacts,    r->key.forms,   r->key.widths,
                            r->key.dtypes, r->key.operands, r->key.gathers, r->key.merges};
  text[0] = 0;
  tl_append_text(text, capacity, "#define TL_MAPS %d\n", (int)r->key.map_count);
  for (int i = 0; i < TL_COUNT(names); i++) {
    tl_append_text(text, capacity, "#define TL_%s %lluull\n", names[i], (unsigned long long)masks[i]);
  }
  tl_append_text(text, capacity,
                 "#include \"kernels/chain/activations.cuh\"\n#include \"kernels/chain/selection.cuh\"\n");
  for (int i = 0; i < (int)r->key.map_count; i++) write_map(r->maps[i], &r->key.maps[i], i, text, capacity);
  tl_append_text(text, capacity, "%s\n", r->key.source);
}

static void note_map(recipe* r, const tl_problem* p, const tl_instruction* step) {
  map_use* use = &r->key.maps[step->which];
  r->maps[step->which] = p->maps[step->which], r->key.map_count = (uint64_t)step->which + 1;
  use->hash = p->maps[step->which]->hash;
  for (const tl_instruction* argument = step + 1; argument->kind == TL_STEP_ARGUMENT; argument++) {
    use->dtypes[use->count++] = (int8_t)(argument->operand.data ? (int)argument->operand.dtype : -1);
  }
}

static void note_step(recipe* r, const tl_problem* p, const tl_instruction* step) {
  enum { BY_ROW, BY_COLUMN, BY_ELEMENT };  // the kernels' OperandForm
  const tl_matrix* m = &step->operand;
  const int form = m->col == 0 ? BY_ROW : m->row == 0 ? BY_COLUMN : BY_ELEMENT;
  const bool is_operand = step->kind == TL_STEP_MUL || step->kind == TL_STEP_ADD;
  r->key.steps |= 1ULL << step->kind;
  if (is_operand) r->key.operands |= 1U << form;
  if (m->data && step->kind != TL_STEP_ARGUMENT && (form == BY_ELEMENT || !is_operand)) r->key.dtypes |= 1U << m->dtype;
  if (step->kind == TL_STEP_DACT) r->key.dacts = 1ULL << step->which;
  if (step->kind == TL_STEP_MAP) note_map(r, p, step);
}

int tl_add_kernel(tl_plan* plan, const tl_problem* p, tl_kernel_source source, tl_action action, const void* params,
                  size_t bytes) {
  bool has_maps = false;
  for (int i = 0; i < p->program.length; i++) has_maps |= p->program.steps[i].kind == TL_STEP_MAP;
  if (has_maps) {
    recipe r = {.variant.write_source = write_source,
                .key = {.forms = 1U << source.form,
                        .widths = 1U << source.narrower,
                        .gathers = source.gathers,
                        .merges = source.merges}};
    tl_append_text(r.key.source, sizeof r.key.source, "%s", source.source);
    for (int i = 0; i < p->program.length; i++) note_step(&r, p, &p->program.steps[i]);
    r.variant.digest = tl_hash(0, &r.key, sizeof r.key);
    action.variant = tl_plan_keep(plan, &r, sizeof r);
    if (!action.variant) return -1;
  }
  return tl_plan_add(plan, action, params, bytes);
}
