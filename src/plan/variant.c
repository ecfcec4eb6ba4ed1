#include "plan/variant.h"

#include <string.h>

#include "core/memo.h"

typedef struct {
  uint64_t hash;
  int64_t count;                    // of arguments
  int8_t dtypes[TL_MAX_ARGUMENTS];  // or -1 for a number, or -2 for a position
  int8_t varies[TL_MAX_ARGUMENTS];  // of a score's map: 1 from row to row, plus 2 from column to column
} map_use;

typedef struct {
  tl_variant variant;
  const tl_map* maps[TL_MAX_CHAIN];  // by their numbers; one that this kernel does not run is NULL
  struct {                           // all that the text depends on
    uint64_t steps, dacts, forms, widths, wgmma_width, dtypes, operands, senders, gathers, merges, only_sends, plain,
        scores, marks, map_count;
    char source[192];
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
    [TL_NODE_SIN] = "sinf(t%d)",
    [TL_NODE_COS] = "cosf(t%d)",
    [TL_NODE_FLOOR] = "floorf(t%d)",
    [TL_NODE_ROUND] = "rintf(t%d)",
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

// What each operand adds to a node's slope, given their values a and b, the node's y, and the operand's slope d. A
// choice selects, since the slope of what it passes over may be NaN.
static const char* const SLOPE_TERMS[][3] = {
    [TL_NODE_NEGATE] = {"-d"},
    [TL_NODE_ABS] = {"either(a == 0, 0, either(a < 0, -d, d))"},
    [TL_NODE_EXP] = {"y * d"},
    [TL_NODE_LOG] = {"fast_quotient(d, a)"},
    [TL_NODE_SQRT] = {"fast_quotient(d, 2 * y)"},
    [TL_NODE_RSQRT] = {"-0.5f * fast_quotient(y, a) * d"},
    [TL_NODE_TANH] = {"fmaf(-y, y, 1) * d"},
    [TL_NODE_ERF] = {"1.1283791671f * fast_exp2(a * a * -kLog2E) * d"},
    [TL_NODE_SIGMOID] = {"y * (1 - y) * d"},
    [TL_NODE_SIN] = {"cosf(a) * d"},
    [TL_NODE_COS] = {"-sinf(a) * d"},
    [TL_NODE_ADD] = {"d", "d"},
    [TL_NODE_SUBTRACT] = {"d", "-d"},
    [TL_NODE_MULTIPLY] = {"b * d", "a * d"},
    [TL_NODE_DIVIDE] = {"fast_quotient(d, b)", "-fast_quotient(y, b) * d"},
    [TL_NODE_POW] = {"either(b == 0, 0, b * powf(a, b - 1) * d)", "either(y == 0, 0, y * logf(a) * d)"},
    [TL_NODE_MIN] = {"either(a < b, d, 0)", "either(a < b, 0, d)"},
    [TL_NODE_MAX] = {"either(a > b, d, 0)", "either(a > b, 0, d)"},
    [TL_NODE_WHERE] = {NULL, "either(a != 0, d, 0)", "either(a != 0, 0, d)"},
};

// Writes the slope of node i, and says whether x has a part in it.
static bool write_slope(const tl_node* node, int i, const bool* follows_x, char* text, size_t capacity) {
  bool follows = node->kind == TL_NODE_INPUT && node->constant == 0;
  tl_append_text(text, capacity, "    [[maybe_unused]] float d%d = %s;\n", i, follows ? "1" : "-0.f");
  for (int k = 0; k < 3; k++) {
    if (!SLOPE_TERMS[node->kind][k] || !follows_x[node->operands[k]]) continue;
    tl_append_text(text, capacity,
                   "    { [[maybe_unused]] const float a = t%d, b = t%d, y = t%d, d = d%d; d%d += %s; }\n",
                   node->operands[0], node->operands[1], i, node->operands[k], i, SLOPE_TERMS[node->kind][k]);
    follows = true;
  }
  return follows;
}

static void write_list(const char* name, const int8_t* values, int64_t count, char* text, size_t capacity) {
  tl_append_text(text, capacity, "  static constexpr int %s[] = {", name);
  for (int i = 0; i < count; i++) tl_append_text(text, capacity, "%d, ", values[i]);
  tl_append_text(text, capacity, "-1};\n");
}

static void write_map(const recipe* r, int which, char* text, size_t capacity) {
  const map_use* use = &r->key.maps[which];
  const tl_map* map = r->maps[which];
  bool has_tensors = false, follows_x[TL_MAX_NODES] = {0};
  for (int i = 0; i < use->count; i++) has_tensors |= use->dtypes[i] >= 0;
  tl_append_text(text, capacity, "template <>\nstruct Map<%d> {\n", which);
  write_list("kDtypes", use->dtypes, use->count, text, capacity);
  write_list("kVaries", use->varies, use->count, text, capacity);
  tl_append_text(text, capacity,
                 "  static constexpr int kArguments = %d;\n  static constexpr bool kHasTensors = %d;\n"
                 "  static TL_DEVICE Sloped at(float x, const float* v) {\n",
                 (int)use->count, has_tensors);
  const int count = map ? (int)(map->nodes->bytes / (int64_t)sizeof(tl_node)) : 0;
  for (int i = 0; i < count; i++) {
    const tl_node* node = (const tl_node*)map->nodes->data + i;
    tl_append_text(text, capacity, "    const float t%d = %s;\n", i, expression(node).s);
    if (r->key.scores) follows_x[i] = write_slope(node, i, follows_x, text, capacity);
  }
  const tl_text slope = r->key.scores ? tl_format(", d%d", count - 1) : (tl_text){""};
  tl_append_text(text, capacity, "    return {%s};\n  }\n};\n", map ? tl_format("t%d%s", count - 1, slope.s).s : "x");
}

// The one row of kernels/ptx/wgmma_widths.cuh that is needed.
static void write_width(int width, char* text, size_t capacity) {
  tl_append_text(text, capacity, "#define TL_EACH_WGMMA_WIDTH(X) X(%d", width);
  for (int i = 0; i < 6; i++) tl_append_text(text, capacity, ", %d", width / 2 + i);
  tl_append_text(text, capacity, ")\n");
}

static void write_source(const tl_variant* variant, char* text, size_t capacity) {
  const recipe* r = (const recipe*)variant;
  const char* const names[] = {"STEP_KINDS", "DACT_KINDS", "FORMS",  "TILE_WIDTHS", "DTYPES",    "OPERANDS",
                               "SENDERS",    "GATHERS",    "MERGES", "ONLY_SENDS",  "ONLY_PLAIN"};
  const uint64_t masks[] = {r->key.steps,  r->key.dacts,      r->key.forms,   r->key.widths,
                            r->key.dtypes, r->key.operands,   r->key.senders, r->key.gathers,
                            r->key.merges, r->key.only_sends, r->key.plain};
  text[0] = 0;
  if (r->key.marks) tl_append_text(text, capacity, "#define TL_TIMELINE\n");
  if (r->key.wgmma_width) write_width((int)r->key.wgmma_width, text, capacity);
  tl_append_text(text, capacity, "#define TL_MAPS %d\n", (int)r->key.map_count);
  for (int i = 0; i < TL_COUNT(names); i++) {
    tl_append_text(text, capacity, "#define TL_%s %lluull\n", names[i], (unsigned long long)masks[i]);
  }
  tl_append_text(text, capacity,
                 "#include \"kernels/chain/activations.cuh\"\n#include \"kernels/chain/selection.cuh\"\n");
  for (int i = 0; i < (int)r->key.map_count; i++) write_map(r, i, text, capacity);
  tl_append_text(text, capacity, "%s\n", r->key.source);
}

static void note_map(recipe* r, const tl_map* map, const tl_instruction* step) {
  map_use* use = &r->key.maps[step->which];
  r->maps[step->which] = map, r->key.map_count = (uint64_t)step->which + 1;
  use->hash = map->hash;
  for (int i = 0; i < TL_MAX_ARGUMENTS && step[i + 1].kind == TL_STEP_ARGUMENT; i++, use->count++) {
    const tl_matrix* m = &step[i + 1].operand;
    use->dtypes[i] = (int8_t)(m->data ? (int)m->dtype : step[i + 1].which == TL_BY_POSITION ? -2 : -1);
    if (r->key.scores) use->varies[i] = (int8_t)((m->row || m->inner) + 2 * (m->col != 0));
  }
}

static void note_step(recipe* r, tl_map* const* maps, const tl_instruction* step) {
  enum { BY_ROW, BY_COLUMN, BY_ELEMENT };  // the kernels' OperandForm
  const tl_matrix* m = &step->operand;
  const int form = m->col == 0 ? BY_ROW : m->row == 0 ? BY_COLUMN : BY_ELEMENT;
  const bool is_operand = step->kind == TL_STEP_MUL || step->kind == TL_STEP_ADD;
  r->key.steps |= 1ULL << step->kind;
  if (is_operand) r->key.operands |= 1U << form;
  if (m->data && step->kind != TL_STEP_ARGUMENT && (form == BY_ELEMENT || !is_operand)) r->key.dtypes |= 1U << m->dtype;
  if (step->kind == TL_STEP_DACT) r->key.dacts = 1ULL << step->which;
  if (step->kind == TL_STEP_MAP) note_map(r, maps[step->which], step);
}

int tl_add_kernel(tl_plan* plan, const tl_program* program, tl_map* const* maps, tl_kernel_source source,
                  tl_action action, const void* params, size_t bytes) {
  const bool marks = plan->places.instrumented && !source.unmarked;
  bool has_maps = false;
  for (int i = 0; i < program->length; i++) has_maps |= program->steps[i].kind == TL_STEP_MAP;
  if (has_maps || marks) {
    recipe r = {.variant.write_source = write_source,
                .key = {.forms = 1U << source.form,
                        .widths = 1U << source.narrower,
                        .wgmma_width = (uint64_t)source.wgmma_width,
                        .senders = source.senders,
                        .gathers = source.gathers,
                        .merges = source.merges,
                        .only_sends = source.only_sends,
                        .plain = source.plain,
                        .scores = source.scores,
                        .marks = marks}};
    tl_append_text(r.key.source, sizeof r.key.source, "%s", source.source);
    for (int i = 0; i < program->length; i++) note_step(&r, maps, &program->steps[i]);
    r.variant.digest = tl_hash(0, &r.key, sizeof r.key);
    action.variant = tl_plan_keep(plan, &r, sizeof r);
    if (!action.variant) return -1;
  }
  if (!action.used_bytes) action.used_bytes = (int32_t)tl_bytes_in_use(program, bytes);
  return tl_plan_add(plan, action, params, bytes);
}
