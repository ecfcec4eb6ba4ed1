// A plan is data: the actions that carry out one call, in order, each with all its arguments. Making one needs no GPU
// and no global state, and running one needs no knowledge of the op.
#pragma once

#include "abi/positions.h"
#include "abi/tensor_map.h"
#include "plan/card.h"

typedef struct {
  const char* module;  // the source under src/kernels without ".cu"
  const char* kernel;  // its extern "C" name
  int64_t grid;        // blocks
  int32_t block;       // threads
  int32_t cluster;     // blocks a cluster; 0 or 1 for none
  int32_t shared;      // bytes of dynamic shared memory
  bool early;          // may start before the previous kernel ends: the kernel itself waits, with griddepcontrol.wait
} tl_launch;

// A build of a kernel that is compiled when it is first needed, since it holds a user's function or a timeline's marks.
typedef struct tl_variant {
  uint64_t digest;
  void (*write_source)(const struct tl_variant* variant, char* text, size_t capacity);
} tl_variant;

typedef enum { TL_RUN_KERNEL, TL_RUN_ON_CPU, TL_RUN_CUBLAS } tl_action_kind;

typedef struct tl_action {
  struct tl_action* next;
  tl_action_kind kind;
  void* params;               // the one argument of the kernel or of `on_cpu`, or a tl_cublas_gemm
  int32_t bytes, used_bytes;  // of `params`, and those at its start that are read, which by default are all
  void (*on_cpu)(const void* params);
  tl_launch launch;
  const tl_variant* variant;       // takes the module's place, unless NULL
  const tl_tensor_map_spec* maps;  // of the tensor maps that `params` starts with; one of rank 0 is not used
  int32_t map_count;
} tl_action;

typedef struct {
  struct tl_table* table;
  void* copy;
} tl_placed_table;

// The addresses that a plan is made for, beside the call's own.
typedef struct {
  char* workspace;     // 256-byte aligned
  uint32_t* counters;  // TL_COUNTERS zeros, which kernels leave as zeros
  const float* zero_and_one;
  tl_bad_position* bad_position;
  bool on_gpu;        // tables are read in the copies listed here, and not where they lie on the host
  bool instrumented;  // kernels that have marks are compiled with them
  int32_t table_count;
  const tl_placed_table* tables;
} tl_places;

enum { TL_COUNTERS = 1024, TL_MAX_TABLES = 40 };

// It starts zeroed, and reuses its memory each time that it is started. A plan that has absent tables, or needs more
// workspace than there was, must be made again when they are there.
typedef struct {
  const tl_card* card;  // NULL for the CPU
  tl_places places;
  tl_action *first, *last;
  int32_t suggestion;  // for TL_RUN_CUBLAS
  int64_t workspace_bytes, workspace_taken;
  int32_t absent_count;
  struct tl_table* absent[TL_MAX_TABLES];
  struct tl_chunk* chunks;
} tl_plan;

void tl_plan_start(tl_plan* plan, const tl_card* card, const tl_places* places);
void tl_plan_release(tl_plan* plan);

#ifndef TL_FFI
#include "core/error.h"
#include "core/geometry.h"

// An address to plan for before there is a workspace. It is not NULL, which would stand for no tensor.
#define TL_NO_WORKSPACE ((char*)(1ULL << 53))  // NOLINT(performance-no-int-to-ptr)

// A copy that lasts as long as the plan, aligned to 64 bytes. NULL without memory.
void* tl_plan_keep(tl_plan* plan, const void* data, size_t bytes);

// Gives an action so many specs of tensor maps, zeroed, for the planner to fill in. NULL without memory.
tl_tensor_map_spec* tl_plan_maps(tl_plan* plan, tl_action* action, int count);

// Appends an action, with a copy of its parameters. A kernel with no blocks is left out.
int tl_plan_add(tl_plan* plan, tl_action action, const void* params, size_t bytes);

#define TL_PLAN_KERNEL(plan, how, params) \
  tl_plan_add(plan, (tl_action){.kind = TL_RUN_KERNEL, .launch = (how)}, params, sizeof *(params))
#define TL_PLAN_ON_CPU(plan, function, params) \
  tl_plan_add(plan, (tl_action){.kind = TL_RUN_ON_CPU, .on_cpu = (function)}, params, sizeof *(params))

// A row-major temporary. Setting `workspace_taken` back hands later actions the same memory again.
tl_tensor tl_plan_temporary(tl_plan* plan, tl_dtype dtype, tl_dims dims);

// Sets the pointer at `address` to where the actions will find a table. A NULL table is one that could not be made.
int tl_plan_table(tl_plan* plan, struct tl_table* table, void* address);

// For whoever has waited for plans to run. Fails if they have left a report, and empties it.
int tl_heed_bad_position(tl_bad_position* report);
#endif
