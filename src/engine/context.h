// What a context holds. Only this folder includes it.
#pragma once

#include "core/memo.h"
#include "engine/engine.h"
#include "gpu/device.h"
#include "plan/stencil.h"

struct tl_context {
  tl_gpu* gpu;  // NULL for the CPU
  struct {
    char* data;
    int64_t bytes;  // -1 if the context allocates its own
    int64_t needed;
  } workspace;
  tl_memo choices;
  tl_stencils stencils;
  struct tl_preference* preferences;
  const tl_variant* lacked;      // by the latest plan
  tl_bad_position bad_position;  // for plans that run on the CPU
  tl_plan plan;
  tl_request request;  // of the latest op through tilua.h
};

static inline int tl_expect_context(const tl_context* context) {
  return context ? 0 : tl_fail("expected a context, got NULL");
}

// Brackets any use of the driver.
int tl_enter(tl_context* context, bool* switched);

// Unless *card is set, sets it to the one that the call's tensors are on, if any.
int tl_card_for(const tl_context* context, const tl_call* call, const tl_card** card);

// A shortage is a failure.
int tl_allocate_bytes(tl_context* context, tl_device device, int64_t bytes, void** data);
void tl_free_bytes(tl_context* context, tl_device device, void* data);

// The choice that tl_dispatch makes.
int tl_choose_as_asked(tl_context* context, const tl_call* call, tl_choice* choice);

// Fails with TL_NEEDS_WORKSPACE if the call is to use the workspace that the user gave, and that is too small.
int tl_vet_workspace(tl_context* context, const tl_call* call, int64_t needed);

void tl_forget_preferences(tl_context* context);

// The cublas backend's side of tl_choose, tl_choice_text and tl_list_choices.
int tl_choose_baseline(tl_context* context, const tl_call* call, const char* wanted, tl_choice* choice);
int tl_baseline_text(tl_context* context, const tl_call* call, const tl_choice* choice, tl_text* text);
int tl_list_baselines(tl_context* context, const tl_call* call, tl_choice* choices, int* count);

// Puts the call's name before the message of a failure.
static inline int tl_blame(const tl_call* call, int status) {
  if (status) tl_set_error("%s: %s", call->name, tl_error());
  return status;
}
