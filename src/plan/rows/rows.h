// What the plans of the ops on rows share: lining operands up, and configs that share rows out among threads.
#pragma once

#include "abi/rows.h"
#include "plan/glue.h"

// A tensor that broadcasts to the rows' shape, or NULL, and where its description goes.
typedef struct {
  const tl_tensor* tensor;
  tl_row_operand* operand;
} tl_row_binding;

// Describes the rows of `dims` and their operands, with axes merged wherever every operand allows.
tl_rows tl_line_up(const tl_dims* dims, const tl_row_binding* bindings, int count);

// A tensor with an element a row, as one with rows of one element.
static inline tl_tensor tl_as_column(tl_tensor t) {
  t.shape[t.rank] = 1, t.strides[t.rank++] = 0;
  return t;
}

static inline const tl_tensor* tl_input_at(const tl_call* call, int place) {
  return place < 0 ? NULL : call->inputs[place];
}

static inline bool tl_has_dense_rows(const tl_tensor* t) {
  return tl_stride_from_end(t, 0) == 1 || t->shape[t->rank - 1] <= 1;
}

static inline int tl_vector_length(tl_dtype dtype) { return TL_ROW_VECTOR_BYTES / tl_dtype_size(dtype); }

// Beside rows of one dtype, the kernels read another operand in that dtype or else in f32.
static inline tl_dtype tl_dtype_beside(tl_dtype rows, const tl_tensor* t) { return t->dtype == rows ? rows : TL_F32; }

// The most elements by which a row of t starts past a multiple of `alignment`.
int64_t tl_longest_lead(const tl_tensor* t, int64_t alignment);

// Sets *t to a row-major copy in this dtype, unless it has that dtype and the elements of its rows are adjacent.
int tl_plan_dense_rows(tl_plan* plan, tl_tensor* t, tl_dtype dtype);

// For a reference that takes a row to a thread block.
tl_launch tl_reference_row_launch(const char* kernel, const tl_rows* rows);

// The kernels take no f64 rows, and "hopper" differs from "portable" only in having clusters.
const char* tl_row_refusal(const tl_call* call, const tl_card* card, tl_backend backend);

// ---- Configs

// The first four fields of every such config.
typedef struct {
  int32_t threads_per_row;  // in one block
  int32_t block_threads;
  int32_t cluster;  // blocks that share a row and meet in distributed shared memory
  int32_t split;    // blocks that share a row and meet between launches, if at all
} tl_row_sharing;

// clang-format off
#define TL_ROW_SHARING_FIELDS                                      \
  {"threads_per_row", TL_POWER_OF_TWO, 1, TL_ROW_THREADS, NULL},   \
  {"block_threads", TL_POWER_OF_TWO, 32, TL_ROW_THREADS, NULL},    \
  {"cluster", TL_POWER_OF_TWO, 1, TL_MAX_CLUSTER, NULL},           \
  {"split", TL_WHOLE, 1, 1 << 24, NULL}
// clang-format on

typedef struct {
  int64_t rows, columns;
  int64_t vectors;    // that a row reaches into
  int32_t alignment;  // a row is cut where the guiding operand's address is a multiple of this many elements
  int32_t planes;     // the slots of shared memory that a vector takes, with those of the other operands
  tl_dtype dtype;
  int32_t sms, most_shared_kib, sm_shared_kib, most_cluster;
  bool reduces, batch_invariant;
} tl_row_traits;

// Completes traits that have their dtype, planes and `reduces`. The rows are the first input's.
void tl_measure_rows(const tl_call* call, const tl_card* card, tl_backend backend, const tl_tensor* guide,
                     int64_t alignment, tl_row_traits* t);

tl_text tl_row_key(const void* traits);
int tl_vet_sharing(const tl_row_traits* t, const tl_row_sharing* s);

// All of a cut but its capacity and planes. `rounds` is how many pairs of sums a split must have room for.
tl_row_cut tl_cut_rows(tl_plan* plan, const tl_row_traits* t, const tl_row_sharing* s, int64_t rows, int rounds);

// A launch for so many groups of blocks, each of which takes as many rows as a block does.
tl_launch tl_row_launch(const char* module, const char* kernel, const tl_row_sharing* s, int64_t groups, int shared);

static inline int64_t tl_power_above(int64_t n) { return n <= 1 ? 1 : 2LL << (63 - __builtin_clzll((uint64_t)n - 1)); }

// ---- Kernels that give each slice a block, which holds it in windows

extern const tl_field tl_window_fields[];
int tl_complete_windows(const void* traits, tl_config* config);
int tl_list_windows(const void* traits, tl_config configs[TL_MAX_CONFIGS]);

// Wide rows are cut at lines of the caches, and narrow ones, on which that would waste too much, at vectors.
int64_t tl_window_alignment(const tl_tensor* x);

// The rounds of such a kernel's reduction are those from `first` to below `end`.
typedef struct {
  const char *module, *kernel;
  int first, end;
} tl_window_kernel;

// `rounds` is how many a split must have room for.
int tl_cut_windows(tl_plan* plan, const tl_call* call, const tl_choice* choice, int rounds, tl_row_cut* cut);

// Appends the launches for that cut, which lies among the kernel's parameters.
int tl_plan_windows(tl_plan* plan, const tl_call* call, const tl_choice* choice, tl_window_kernel kernel,
                    tl_row_cut* cut, const void* params, size_t bytes);
