// The steps between a request and its launches, one at a time, for those who check, time, tune and explain calls.
// tl_dispatch takes them all. Where a function takes a card, NULL stands for the one that the call's tensors are on.
#pragma once

#include "core/text.h"
#include "gpu/device.h"
#include "ops/request.h"
#include "plan/planner.h"
#include "tilua.h"

// A status beside those of tilua.h: see tl_lacked_variant.
enum { TL_NEEDS_VARIANT = -3 };

// Runs a call as the user asked, under a preferred config if the user named none.
int tl_dispatch(tl_context* context, const tl_call* call);

int tl_pick_backend(tl_context* context, const tl_call* call, const tl_card* card, tl_backend by_default,
                    tl_backend* backend);

// Completes a config, which may be NULL or "heuristic". Answers are remembered.
int tl_choose(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend, const char* wanted,
              tl_choice* choice);

// The reference's choice for judging what a backend gives.
int tl_choose_to_judge(tl_context* context, const tl_call* call, tl_backend judged, tl_choice* choice);

int tl_run(tl_context* context, const tl_call* call, const tl_choice* choice);

// A plan that is not for running: its tables are the host's. It lasts until the context's next.
const tl_plan* tl_foresee(tl_context* context, const tl_call* call, const tl_card* card, const tl_choice* choice);
// The same, or with the kernels that a timeline would run.
const tl_plan* tl_foresee_either(tl_context* context, const tl_call* call, const tl_card* card, const tl_choice* choice,
                                 bool instrumented);

// For a choice that has a `why`: its config, in words that tl_choose takes back.
int tl_choice_text(tl_context* context, const tl_call* call, const tl_choice* choice, tl_text* text);

// The legal configs, the most promising first. Some may repeat.
int tl_list_choices(tl_context* context, const tl_call* call, const tl_card* card, tl_backend backend,
                    tl_choice choices[TL_MAX_CONFIGS], int* count);

// The same for all calls that one tuned config serves.
int tl_call_key(tl_context* context, const tl_call* call, const tl_card* card, tl_text* key);

// Has tl_dispatch use this config for the calls of this op and key, if it is whole and legal. With no op, forgets all.
int tl_prefer(tl_context* context, const char* op, const char* backend, const char* key, const char* config);

// After TL_NEEDS_VARIANT, writes the source that must be compiled, and gives the digest for tl_gpu_add_variant.
uint64_t tl_lacked_variant(const tl_context* context, char* source, size_t capacity);

// NULL for a context on the CPU.
tl_gpu* tl_context_gpu(const tl_context* context);
