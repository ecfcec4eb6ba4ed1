// From a call to a plan, in three pure steps: choose a backend, complete a config, and lay out the actions. Each family
// of ops has a planner that does its part of them.
#pragma once

#include "ops/call.h"
#include "plan/config.h"
#include "plan/plan.h"

enum { TL_MAX_CONFIGS = 1024 };

// How a call is to run.
typedef struct {
  tl_backend backend;
  tl_config config;  // of the reference, what it allows the backend that it judges; all zeros allow nothing
  const char* why;   // that config; NULL if there is none to show
} tl_choice;

// The backend that the call names; or `by_default`, if the op has that one; or the best that can run it. With no card
// that is the reference.
int tl_choose_backend(const tl_call* call, const tl_card* card, tl_backend by_default, tl_backend* backend);

// Whether the op has configs on our kernels.
bool tl_has_configs(const tl_call* call);

// Appends the call's actions to a plan that has been started.
int tl_plan_call(tl_plan* plan, const tl_call* call, const tl_choice* choice);

// The choice under which the reference says what `judged` must give.
tl_choice tl_choose_judge(const tl_call* call, const tl_choice* judged);

// Lines that say what the call does, for a person.
int tl_describe_call(const tl_call* call, const tl_choice* choice, char* text, size_t capacity);

// All that a config and its key depend on. An op sees it as a struct of its own.
typedef struct {
  int64_t words[20];
} tl_traits;

#ifndef TL_FFI
typedef struct {
  const tl_field* fields;
  const char* whys[2];  // a config that was left wholly open, and one that was not

  // The traits start zeroed.
  int (*traits)(const tl_call* call, const tl_card* card, tl_backend backend, void* traits);

  // Fills in the open fields. If nothing legal has the others, fails with the rule that they break.
  int (*complete)(const void* traits, tl_config* config);

  // Configs worth trying, the most promising first. They may have open fields, be illegal, or repeat.
  int (*list)(const void* traits, tl_config configs[TL_MAX_CONFIGS]);

  // The same for all calls that one tuned config serves.
  tl_text (*key)(const void* traits);
} tl_configurer;

// Only `plan` is required.
typedef struct {
  int (*plan)(tl_plan* plan, const tl_call* call, const tl_choice* choice);
  bool has_hopper, has_cublas;  // every op has the portable backend and the reference
  const char* (*refusal)(const tl_call* call, const tl_card* card, tl_backend backend);
  const tl_configurer* configurer;
  void (*allow)(const tl_call* call, const tl_choice* judged, tl_config* allowances);
  int (*describe)(const tl_call* call, const tl_choice* choice, char* text, size_t capacity);
} tl_planner;

const tl_planner* tl_planner_of(const tl_call* call);

extern const tl_planner tl_dense_planner, tl_sparse_planner, tl_apply_planner, tl_softmax_planner, tl_attention_planner,
    tl_quantize_planner, tl_dequantize_planner, tl_norm_planner, tl_norm_backward_planner, tl_cross_entropy_planner,
    tl_topk_planner, tl_route_planner, tl_move_planner, tl_rope_planner, tl_pointwise_planner, tl_reduce_planner,
    tl_index_add_planner, tl_draw_planner, tl_convert_planner;
#endif
