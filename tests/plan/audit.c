#include "audit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A kernel belongs to the first family whose prefix starts its "module:kernel".
static struct {
  const char* prefix;
  auditor* audit;
  int built_for;         // the only architecture that it has code for, or 0 for any
  bool clusters, waits;  // it can run in clusters; it waits for the previous kernel, and so may start early
  bool met;
} families[] = {
    {"gemm/hopper/", audit_hopper, 90, .clusters = true, .waits = true},
    {"gemm/portable/", audit_portable, .waits = true},
    {"gemm/planes:", audit_planes, .waits = true},
    {"gemm/pass:apply", audit_apply, .waits = true},
    {"gemm/pass:merge", audit_merge, .waits = true},
    {"gemm/folds:", audit_fold, .waits = true},
    {"gemm/positions:", audit_vetting, .waits = true},
    {"quantize:quantize", audit_quantize, .waits = true},
    {"quantize:dequantize", audit_dequantize, .waits = true},
    {"reference/quantize:quantize", audit_reference_quantize},
    {"reference/quantize:dequantize", audit_dequantize},
    {"reference/gemm:fp8_product", audit_reference_product},
    {"softmax/dense:", audit_dense_softmax, .clusters = true, .waits = true},
    {"softmax/tiled:", audit_tiled_softmax, .waits = true},
    {"softmax/registers:", audit_held_softmax, .waits = true},
    {"softmax/sparse:", audit_sparse_softmax, .waits = true},
    {"attention/hopper/", audit_hopper_attention, 90, .waits = true},
    {"attention/portable/", audit_portable_attention, .waits = true},
    {"attention/decoding:", audit_decoding, .waits = true},
    {"attention/passes:merge_parts", audit_merge_parts, .waits = true},
    {"attention/passes:mark_blocks", audit_mark_blocks, .waits = true},
    {"attention/passes:", audit_query_pass, .waits = true},
    {"reference/attention:", audit_reference_attention},
    {"norm/forward:", audit_norm, .clusters = true, .waits = true},
    {"norm/plain:", audit_plain_norm, .clusters = true, .waits = true},
    {"norm/backward:sum_columns", audit_column_sums, .waits = true},
    {"norm/backward:", audit_norm_backward, .clusters = true, .waits = true},
    {"cross_entropy:", audit_cross_entropy, .clusters = true, .waits = true},
    {"reference/rows:norm", audit_reference_norm},
    {"reference/rows:cross_entropy", audit_reference_cross_entropy},
    {"routing/sort:sort", audit_sort, .waits = true},
    {"routing/sort:route", audit_route, .waits = true},
    {"routing/sort:group", audit_grouping, .waits = true},
    {"routing/topk:", audit_topk, .waits = true},
    {"routing/move:", audit_move, .waits = true},
    {"rope:", audit_rope, .waits = true},
    {"reference/routing:sort", audit_sort},
    {"reference/routing:topk", audit_topk},
    {"reference/routing:move", audit_move},
    {"reference/routing:rope", audit_rope},
    {"glue/copy:copy_flat", audit_flat_copy},
    {"glue/copy:fill_flat", audit_flat_fill},
    {"glue/copy:copy_rows", audit_row_copy, .waits = true},
    {"glue/copy:copy_transposed", audit_transpose},
    {"glue/copy_blocks:", audit_copy_blocks},
    {"glue/arithmetic:pointwise", audit_pointwise},
    {"glue/arithmetic:index_add", audit_index_add},
    {"glue/reduce:", audit_reduce},
    {"reference/gemm:product", audit_reference_product},
    {"reference/gemm:", audit_reference_step},
    {"reference/softmax:", audit_reference_softmax},
    {"reference/glue:pointwise", audit_pointwise},
    {"reference/glue:index_add", audit_index_add},
    {"reference/glue:reduce", audit_reduce},
    {"reference/glue:draw", audit_draw},
};

const char* unmet_family(void) {
  for (int i = 0; i < COUNT(families); i++) {
    if (!families[i].met) return families[i].prefix;
  }
  return NULL;
}

static int64_t span_of(tl_dtype dtype, int rank, const int64_t* sizes, const int64_t* strides) {
  int64_t last = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (sizes[axis] == 0) return 0;
    last += (sizes[axis] - 1) * strides[axis];
  }
  return (last + 1) * tl_dtype_size(dtype);
}

static bool lies_in(const void* data, int64_t bytes, const void* start, int64_t room) {
  return (uintptr_t)data >= (uintptr_t)start && (uintptr_t)data + bytes <= (uintptr_t)start + room;
}

static bool lies_in_any(const void* data, int64_t bytes, const tl_tensor* const* tensors, int count) {
  for (int i = 0; i < count; i++) {
    const tl_tensor* t = tensors[i];
    if (lies_in(data, bytes, t->data, span_of(t->dtype, t->rank, t->shape, t->strides))) return true;
  }
  return false;
}

void audit_run(const audit* a, use how, const void* data, int64_t bytes) {
  if (bytes == 0 || lies_in(data, bytes, a->plan->places.workspace, a->plan->workspace_bytes)) return;
  const bool in_an_output = lies_in_any(data, bytes, a->call->outputs, a->call->output_count);
  const bool in_an_input = lies_in_any(data, bytes, a->call->inputs, a->call->input_count);
  CHECK(how != TEMPORARY && (in_an_output || (how == READS && in_an_input)));
}

void audit_memory(const audit* a, use how, const void* data, tl_dtype dtype, int rank, const int64_t* sizes,
                  const int64_t* strides) {
  audit_run(a, how, data, span_of(dtype, rank, sizes, strides));
}

void audit_threads(const audit* a, int64_t items) {
  CHECK(a->action->launch.grid == tl_divide_up(items, a->action->launch.block));
}

// Macros make most kernels' names, so the preprocessor must run. The text is kept, without its spaces.
static const char* source_of(const char* module) {
  static struct {
    const char* module;
    char* text;
  } known[128];
  int i = 0;
  while (known[i].module && strcmp(known[i].module, module) != 0) i++;
  if (known[i].module) return known[i].text;
  const tl_text command = tl_format("${CC:-cc} -E -P -xc -D__CUDACC__ -Isrc src/kernels/%s.cu | tr -d ' \\n'", module);
  FILE* pipe = popen(command.s, "r");
  CHECK(pipe && getdelim(&known[i].text, &(size_t){0}, 0, pipe) > 0 && pclose(pipe) == 0);
  known[i].module = module;
  return known[i].text;
}

// Launch bounds that are written as a number are checked here, and the others by the kernel's family.
static void audit_definition(const tl_launch* launch) {
  const char *source = source_of(launch->module), *start = source;
  const tl_text name = tl_format(")%s(const", launch->kernel), bare = tl_format("void%s(const", launch->kernel);
  const char* found = strstr(source, name.s) ? strstr(source, name.s) : strstr(source, bare.s);
  CHECK(found);
  for (const char* at = source; at && at < found; at = strstr(at + 1, "extern\"C\"__global__")) start = at;
  const char* bounds = strstr(start, "__launch_bounds__(");
  CHECK(start > source && bounds && bounds < found);
  const long most = strtol(strchr(bounds, '(') + 1, NULL, 10);
  CHECK(most == 0 || launch->block <= most);
}

static void audit_geometry(const tl_card* card, const tl_launch* launch) {
  const int cluster = tl_most(launch->cluster, 1);
  CHECK(launch->grid >= 1 && launch->grid <= INT32_MAX && launch->grid % cluster == 0);
  CHECK(launch->block >= 32 && launch->block <= 1024 && launch->block % 32 == 0);
  CHECK(launch->shared >= 0 && launch->shared <= card->shared_bytes);
  CHECK(cluster <= TL_MAX_CLUSTER && card->clusters[cluster] > 0);
  CHECK(card->built_for >= 90 || (cluster == 1 && !launch->early));
}

// The rules of cuTensorMapEncodeTiled, for maps that are not interleaved.
static void audit_tensor_map(const tl_tensor_map_spec* map) {
  const int size = tl_dtype_size(map->dtype), line = map->box[0] * size;
  CHECK(map->rank <= 5 && map->data && (uintptr_t)map->data % 16 == 0);
  CHECK(map->swizzle == 0 || map->swizzle == 32 || map->swizzle == 64 || map->swizzle == 128);
  CHECK(line % 16 == 0 && (map->swizzle == 0 || line <= map->swizzle));
  for (int axis = 0; axis < map->rank; axis++) {
    const int64_t stride = map->strides[axis] * size;
    CHECK(map->sizes[axis] >= 1 && map->sizes[axis] <= 1LL << 32);
    CHECK(map->box[axis] >= 1 && map->box[axis] <= 256);
    CHECK(axis == 0 || (stride > 0 && stride % 16 == 0 && stride < 1LL << 40));
  }
}

static void audit_kernel(audit* a) {
  const tl_launch* launch = &a->action->launch;
  const tl_card* card = a->plan->card;
  const tl_text name = tl_format("%s:%s", launch->module, launch->kernel);
  int i = 0;
  while (i < COUNT(families) && strncmp(name.s, families[i].prefix, strlen(families[i].prefix)) != 0) i++;
  CHECK(i < COUNT(families));
  CHECK(!families[i].built_for || (card->built_for == families[i].built_for && card->capability == card->built_for));
  CHECK((launch->cluster <= 1 || families[i].clusters) && (!launch->early || families[i].waits));
  CHECK(a->action->map_count == 0 || card->built_for >= 90);
  audit_geometry(card, launch);
  audit_definition(launch);
  for (int map = 0; map < a->action->map_count; map++) {
    if (a->action->maps[map].rank > 0) audit_tensor_map(&a->action->maps[map]);
  }
  families[i].met = true;
  families[i].audit(a);
}

// A sparse operand may have been expanded, and then counts as dense.
static void audit_terms(const tl_call* call, double terms) {
  const tl_gemm_call* g = &call->gemm;
  const double dense = (double)g->m * g->n * g->k * (g->offsets ? 1 : tl_dims_count(&g->batch));
  CHECK(call->layout ? terms == call->flops / 2 || (g->shape == TL_SHAPE_SPARSE_A && terms == dense) : terms == dense);
}

void audit_plan(const tl_call* call, const tl_plan* plan) {
  audit a = {call, plan};
  bool is_empty = true;
  for (int i = 0; i < call->output_count; i++) is_empty &= tl_count_of(call->outputs[i]) == 0;
  forget_slots();
  const bool may_have_no_rows = call->family == TL_INDEX_ADD || (call->family == TL_MOVE && call->move.scatters);
  CHECK(is_empty == !plan->first || may_have_no_rows || call->family == TL_ATTENTION ||
        (is_empty && call->family == TL_NORM));
  for (a.action = plan->first; a.action; a.action = a.action->next) {
    CHECK(a.action->kind != TL_RUN_ON_CPU);
    (a.action->kind == TL_RUN_CUBLAS ? audit_cublas : audit_kernel)(&a);
  }
  CHECK(forget_slots() == 0 && !a.planes[0]);
  if (call->family == TL_GEMM && !is_empty) audit_terms(call, a.terms);
}
