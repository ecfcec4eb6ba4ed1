// What must hold of any plan. audit.c has the rules for every launch, and a table of each family of kernels' own.
#pragma once

#include "abi/gemm/params.h"
#include "abi/rows.h"
#include "check.h"
#include "engine/engine.h"

// The audit of one plan, as it goes from action to action.
typedef struct {
  const tl_call* call;
  const tl_plan* plan;
  const tl_action* action;
  double terms;                 // the multiply-adds that the actions so far have covered
  const tl_operand* planes[2];  // of f32 operands, which have been cut for the next product
} audit;

void audit_plan(const tl_call* call, const tl_plan* plan);

// The prefix of a family of kernels that no audit has met, or NULL.
const char* unmet_family(void);

// Memory that is read lies in one of the call's tensors or in the workspace. What is written lies in no mere input.
typedef enum { READS, WRITES, TEMPORARY } use;
void audit_memory(const audit* a, use how, const void* data, tl_dtype dtype, int rank, const int64_t* sizes,
                  const int64_t* strides);
void audit_run(const audit* a, use how, const void* data, int64_t bytes);

// The grid has a thread for each of so many items, and no block to spare.
void audit_threads(const audit* a, int64_t items);

typedef void auditor(audit* a);
auditor audit_hopper, audit_planes, audit_portable, audit_apply, audit_merge, audit_cublas, audit_reference_product,
    audit_reference_step;
auditor audit_dense_softmax, audit_tiled_softmax, audit_held_softmax, audit_sparse_softmax, audit_reference_softmax;
auditor audit_hopper_attention, audit_portable_attention, audit_decoding, audit_merge_parts, audit_mark_blocks,
    audit_query_pass, audit_reference_attention;
auditor audit_norm, audit_plain_norm, audit_norm_backward, audit_column_sums, audit_reference_norm, audit_cross_entropy,
    audit_reference_cross_entropy;
auditor audit_sort, audit_route, audit_grouping, audit_topk, audit_move, audit_rope;
auditor audit_fold, audit_vetting, audit_quantize, audit_reference_quantize, audit_dequantize;
auditor audit_flat_copy, audit_flat_fill, audit_row_copy, audit_transpose, audit_pointwise, audit_reduce,
    audit_index_add, audit_copy_blocks, audit_draw;

// So many columns of each row, if the operand is there.
void audit_row_operand(const audit* a, use how, const tl_rows* rows, const tl_row_operand* o, int64_t columns);

// An operand as the kernels load it, over so many batches.
void audit_lines(const audit* a, use how, const tl_operand* o, tl_dtype dtype, int64_t outer, int64_t inner);

// What holds of any kernel that multiplies. It loads its operands in that dtype.
void audit_product(audit* a, const tl_gemm_params* params, tl_dtype loaded);

// The tiles of a schedule that has been measured, with those that only pad a cluster. They last until the next call.
typedef struct {
  tl_tile* at;
  int count;
} tile_list;
tile_list list_tiles(const tl_schedule* s, int size);

// Each element of a result that has no layout is in one tile, which gets all of its K once.
void audit_dense_tiles(const tl_schedule* s, tile_list tiles);

// Each stored block is reached once, where it is stored. `turned` says that the kernels see the transpose.
void audit_sparse_tiles(const tl_product* p, tile_list tiles, const tl_layout* stored, bool turned);

// Parts of split tiles take slots of their own, which a merge then sums. Returns how many there must be room for.
int64_t fill_slots(tile_list tiles);
void merge_slots(tile_list tiles);

// Empties them, and says how many no merge had summed.
int forget_slots(void);
