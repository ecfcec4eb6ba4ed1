// Building a chain. Shapes are looked at when an op binds one.
#include "ops/chain.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/memo.h"
#include "ops/scales.h"
#include "ops/vet.h"

enum { MOST_TENSOR_ARGUMENTS = 4 };

_Static_assert((int)TL_MAX_CHAIN == (int)TL_MAX_USER_STEPS, "a program must hold any chain");

#define NAME(constant, name, cycles) name,
const char* const tl_function_names[] = {TL_FUNCTION_TABLE(NAME) NULL};

static int append(tl_chain* chain, tl_step step) {
  TL_TRY(tl_vet_chain(step.name, chain));
  if (chain->length == TL_MAX_CHAIN) return tl_fail("%s: a chain has at most %d steps", step.name, TL_MAX_CHAIN);
  const tl_step* last = chain->length > 0 ? &chain->steps[chain->length - 1] : NULL;
  if (last && (last->kind == TL_STEP_DACT || last->kind == TL_STEP_DROP || last->kind == TL_STEP_QUANTIZE)) {
    return tl_fail("%s: no step can follow %s", step.name, last->name);
  }
  chain->steps[chain->length++] = step;
  return 0;
}

static int vet_value(const char* op, const char* name, const tl_value* v) {
  if (!v) return tl_fail("%s: %s must be a number or a tensor, got NULL", op, name);
  if (v->tensor) return tl_vet_float(op, name, v->tensor);
  if (!v->position || (v->number == floor(v->number) && v->number >= -TL_MAX_RANK && v->number < TL_MAX_RANK)) return 0;
  return tl_fail("%s: %s is the position along axis %s, which no tensor has", op, name, tl_number_text(v->number).s);
}

static tl_step with_operand(tl_step step, const tl_value* v) {
  step.operand = v->tensor, step.position = !v->tensor && v->position;
  step.axis = step.position ? (int32_t)v->number : 0;
  return step;
}

static bool is_number(const tl_value* v) { return !v->tensor && !v->position; }

tl_step tl_argument_step(const tl_value* v) {
  return with_operand((tl_step){.kind = TL_STEP_ARGUMENT, .a = is_number(v) ? v->number : 0}, v);
}

// Adding -0 changes nothing, not even the sign of a zero.
int tl_chain_mul(tl_chain* chain, const tl_value* v) {
  TL_TRY(vet_value("mul", "v", v));
  if (!is_number(v)) return append(chain, with_operand((tl_step){.name = "mul", .kind = TL_STEP_MUL}, v));
  return append(chain, (tl_step){"mul", TL_STEP_AFFINE, .a = v->number, .b = -0.0});
}

int tl_chain_add(tl_chain* chain, const tl_value* v, const tl_value* w) {
  static const tl_value ONE = {.number = 1};
  if (!w) w = &ONE;
  TL_TRY(vet_value("add", "v", v));
  TL_TRY(vet_value("add", "w", w));
  if (w->tensor && (w->tensor->layout || tl_count_of(w->tensor) != 1)) {
    return tl_fail("add: w must be a number or have one element; its shape is %s", tl_shape_text(w->tensor).s);
  }
  if (!w->tensor && w->position) return tl_fail("add: w must be a number or have one element; it is a position");
  tl_step step = with_operand((tl_step){"add", TL_STEP_ADD, .a = 1}, v);
  if (!is_number(v)) {
    step.weight = w->tensor, step.a = w->tensor ? 1 : w->number;
  } else if (w->tensor) {
    step.operand = w->tensor, step.a = v->number;
  } else {
    step.kind = TL_STEP_AFFINE, step.b = w->number == 0 ? -0.0 : v->number * w->number;
  }
  return append(chain, step);
}

int tl_chain_bias(tl_chain* chain, const tl_tensor* v) {
  TL_TRY(tl_vet_dense("bias", "v", v));
  TL_TRY(tl_vet_float("bias", "v", v));
  return append(chain, (tl_step){"bias", TL_STEP_ADD, .a = 1, .operand = v});
}

int tl_chain_clamp(tl_chain* chain, double lo, double hi) {
  if (lo <= hi) return append(chain, (tl_step){"clamp", TL_STEP_CLAMP, .a = lo, .b = hi});
  return tl_fail("clamp: needs two numbers with lo <= hi, got %s and %s; math.huge leaves a side open",
                 tl_number_text(lo).s, tl_number_text(hi).s);
}

static int find_function(const char* op, const char* name, int* kind) {
  if (!name) return tl_fail("%s: needs the name of an activation, such as \"relu\"; got nil", op);
  if (strcmp(name, "gelu") == 0) {
    return tl_fail("%s: \"gelu\" is ambiguous; use \"gelu_tanh\", the approximation, or \"gelu_erf\", the exact form",
                   op);
  }
  return tl_pick(op, "the name", strcmp(name, "gelu_tanh_approx") == 0 ? "gelu_tanh" : name, tl_function_names, kind);
}

int tl_chain_act(tl_chain* chain, const char* name) {
  int kind = 0;
  TL_TRY(find_function("act", name, &kind));
  if (kind == TL_STEP_NONE) return tl_vet_chain("act", chain);
  return append(chain, (tl_step){tl_function_names[kind], kind, .a = INFINITY});
}

int tl_chain_swiglu_oai(tl_chain* chain, double limit) {
  if (limit >= 0) return append(chain, (tl_step){"swiglu_oai", TL_STEP_SWIGLU_OAI, .a = limit});
  return tl_fail("swiglu_oai: the limit must be a number of at least 0, got %s", tl_number_text(limit).s);
}

static int append_store(tl_chain* chain, tl_step step, const tl_tensor* where, const char* dtype) {
  step.destination = where, step.dtype = -1;
  if (where && dtype) return tl_fail("%s: give a destination or a dtype, not both", step.name);
  if (where) TL_TRY(tl_vet_float(step.name, "the destination", where));
  TL_TRY(tl_pick_dtype(step.name, "the dtype", dtype, true, &step.dtype));
  return append(chain, step);
}

int tl_chain_keep(tl_chain* chain, const tl_tensor* where, const char* dtype) {
  return append_store(chain, (tl_step){.name = "keep", .kind = TL_STEP_STORE}, where, dtype);
}

int tl_chain_dact(tl_chain* chain, const char* name, const tl_tensor* pre, const tl_tensor* where, const char* dtype) {
  tl_step step = {"dact", TL_STEP_DACT, .operand = pre};
  TL_TRY(find_function("dact", name, &step.which));
  TL_TRY(tl_vet_float("dact", "pre", pre));
  return append_store(chain, step, where, dtype);
}

int tl_chain_reduce(tl_chain* chain, const char* name, int64_t axis) {
  static const char* const NAMES[] = {"sum", "sum_squares", "max", "logsumexp", NULL};  // by tl_fold
  int fold = 0;
  TL_TRY(tl_pick("reduce", "the name", name ? name : "", NAMES, &fold));
  if (axis >= -2 && axis < TL_MAX_RANK)
    return append(chain, (tl_step){NAMES[fold], TL_STEP_REDUCE, fold, .axis = (int32_t)axis});
  return tl_fail("%s: a chain reduces along axis -1 or -2, got %lld", name, (long long)axis);
}

int tl_chain_drop(tl_chain* chain) {
  TL_TRY(tl_vet_chain("drop", chain));
  for (int i = 0; i < chain->length; i++) {
    const int kind = chain->steps[i].kind;
    if (kind == TL_STEP_STORE || kind == TL_STEP_REDUCE)
      return append(chain, (tl_step){.name = "drop", .kind = TL_STEP_DROP});
  }
  return tl_fail("drop: the chain has kept nothing, so nothing would be returned; reduce or keep first");
}

int tl_chain_quantize(tl_chain* chain, const tl_quantize_options* given) {
  tl_quantize_options o = given ? *given : (tl_quantize_options){0};
  tl_quantize_call how;
  if (!o.per.word && !o.per.rows && !o.per.cols) o.per = (tl_per_option){NULL, 1, TL_SCALE_BLOCK};
  TL_TRY(tl_read_quantizing("quantize", &o, &how));
  if (how.per != TL_PER_RUN) return tl_fail("quantize: in a chain, per must be { 1, 128 }; T.quantize has the others");
  return append(chain, (tl_step){"quantize", TL_STEP_QUANTIZE, how.power_of_two, .dtype = how.format});
}

tl_map* tl_map_create(const tl_node* nodes, int count, const char* where) {
  tl_map* map = malloc(sizeof *map);
  tl_table* table = map ? tl_table_create(count, sizeof *nodes) : tl_refuse("out of host memory");
  if (!table) return free(map), NULL;
  memcpy(table->data, nodes, (size_t)table->bytes);
  ((tl_node*)table->data)[count - 1].last = true;
  *map = (tl_map){table, tl_hash(0, table->data, (size_t)table->bytes), tl_format("%s", where)};
  return map;
}

void tl_map_destroy(tl_map* map) {
  if (map) tl_table_drop(map->nodes);
  free(map);
}

int tl_chain_vet_arguments(const tl_chain* chain, const tl_value* arguments, int count) {
  int total = count, tensors = 0;
  for (int i = 0; i < count; i++) {
    TL_TRY(vet_value("map", tl_format("v%d", i + 1).s, &arguments[i]));
    tensors += !is_number(&arguments[i]);
  }
  for (int i = 0; i < chain->length; i++) total += chain->steps[i].argument_count;
  if (tensors <= MOST_TENSOR_ARGUMENTS && total <= TL_MAX_ARGUMENTS) return 0;
  return tl_fail(
      "map: one map takes at most %d tensors, positions among them, and a chain's maps at most %d operands in all",
      MOST_TENSOR_ARGUMENTS, TL_MAX_ARGUMENTS);
}

int tl_chain_map(tl_chain* chain, tl_map* map, const tl_value* arguments, int count) {
  TL_TRY(tl_chain_vet_arguments(chain, arguments, count));
  return append(chain, (tl_step){"map", TL_STEP_MAP, .map = map, .arguments = arguments, .argument_count = count});
}

static void show(tl_text* list, const char* word) {
  tl_append_text(list->s, sizeof list->s, "%s%s", list->s[0] ? ", " : "", word);
}

static void show_value(tl_text* list, const tl_tensor* t, double number) {
  show(list, (t ? tl_format("%s %s", tl_dtype_name(t), tl_shape_text(t).s) : tl_number_text(number)).s);
}

static void show_position(tl_text* list, double axis) { show(list, tl_format("position(%g)", axis).s); }

void tl_step_text(const tl_step* step, tl_text* text) {
  tl_text shown = {""};
  const bool stores = step->kind == TL_STEP_STORE || step->kind == TL_STEP_DACT;
  if (step->kind == TL_STEP_DACT) show(&shown, tl_function_names[step->which]);
  if (step->operand) show_value(&shown, step->operand, 0);
  if (step->kind == TL_STEP_REDUCE) show_value(&shown, NULL, step->axis);
  if (step->position) show_position(&shown, step->axis);
  if (step->kind == TL_STEP_AFFINE) show_value(&shown, NULL, strcmp(step->name, "mul") == 0 ? step->a : step->b);
  if (step->kind == TL_STEP_CLAMP) show_value(&shown, NULL, step->a), show_value(&shown, NULL, step->b);
  if (step->kind == TL_STEP_SWIGLU_OAI && isfinite(step->a)) show_value(&shown, NULL, step->a);
  if (step->kind == TL_STEP_ADD && (step->weight || step->a != 1)) show_value(&shown, step->weight, step->a);
  if (stores && step->destination) show_value(&shown, step->destination, 0);
  if (stores && step->dtype >= 0) show(&shown, tl_dtypes[step->dtype].name);
  if (step->kind == TL_STEP_QUANTIZE) show(&shown, tl_dtypes[step->dtype].name);
  if (step->kind == TL_STEP_QUANTIZE && step->which) show(&shown, "power_of_two");
  if (step->map) show(&shown, step->map->where.s);
  for (int i = 0; i < step->argument_count; i++) {
    const tl_value* v = &step->arguments[i];
    v->tensor || is_number(v) ? show_value(&shown, v->tensor, v->number) : show_position(&shown, v->number);
  }
  *text = shown.s[0] ? tl_format("%s(%s)", step->name, shown.s) : tl_format("%s", step->name);
}

int tl_bind_axis(const char* op, int rank, tl_step* step) {
  if (step->axis >= -rank && step->axis < rank) return step->axis = (step->axis < 0 ? -1 : rank - 1) - step->axis, 0;
  return tl_fail("%s: the chain asks for a position along axis %d, and its values have %d axes", op, step->axis, rank);
}
