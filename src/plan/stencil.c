// Planners need not say where they put addresses. The call is planned twice, the second time with each tensor moved by
// a distance of its own, and a word that has moved by such a distance is an address in that tensor. The digits of a
// factor are found in the same way.
#include "plan/stencil.h"

#include <stdlib.h>
#include <string.h>

#include "core/memo.h"

enum { STREAK = 3 };  // so that a call that comes once costs little, and two that share a slot do not take turns in it

static const uint64_t SOME_DIGITS = 1ULL << 50;  // those of 1.25, which leave room for any distance

static bool is_same(const tl_signature* a, const tl_signature* b) {
  return a->count == b->count && memcmp(a->words, b->words, (size_t)a->count * sizeof *a->words) == 0;
}

tl_stencil* tl_find_stencil(tl_stencils* stencils, const tl_call* call, const tl_places* places) {
  tl_signature signature;
  if (!tl_sign(call, places, &signature)) return NULL;
  const uint64_t hash = tl_quick_hash(signature.words, (size_t)signature.count * sizeof *signature.words);
  struct tl_stencil_slot* slot = &stencils->slots[hash / (UINT64_MAX / TL_STENCILS + 1)];
  if (slot->stencil && is_same(&slot->stencil->signature, &signature)) return slot->streak = 0, slot->stencil;
  slot->streak = slot->rival == hash ? slot->streak + 1 : 1, slot->rival = hash;
  if (slot->streak < STREAK) return NULL;
  if (!slot->stencil) slot->stencil = calloc(1, sizeof *slot->stencil);
  if (slot->stencil) slot->stencil->signature = signature, slot->stencil->state = TL_STENCIL_BLANK;
  return slot->streak = 0, slot->stencil;
}

void tl_clear_stencils(tl_stencils* stencils) {
  for (struct tl_stencil_slot* slot = stencils->slots; slot < stencils->slots + TL_STENCILS; slot++) {
    if (slot->stencil) tl_plan_release(&slot->stencil->plan);
    free(slot->stencil);
  }
  *stencils = (tl_stencils){0};
}

static uint64_t value_of(const tl_call* call, const char* workspace, int64_t variable) {
  const int64_t step = variable - tl_operand_count(call) - 1;
  if (step >= 0) return tl_digits_of(call->gemm.steps[step].step.a);
  return (uintptr_t)(step == -1 ? workspace : tl_operand_at(call, (int)variable)->data);
}

// The bits of a float from 1 to 2 with those digits. Any sign and exponent add the same to them, whatever they are.
static uint32_t rounded(uint64_t digits) {
  const float x = (float)tl_with_digits(1, digits);
  uint32_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

// It keeps alignments. Distances are random, so that no sum or difference of two passes for a third.
static uint64_t distance_of(int variable, bool moved) {
  const uint64_t seed[] = {(uint64_t)variable, 0};
  return moved ? tl_hash(0, seed, sizeof seed) >> 24 << 8 : 0;
}

static void* place_of(const void* address, int variable, bool moved) {
  return (void*)((uintptr_t)address + distance_of(variable, moved));  // NOLINT(performance-*)
}

// A call to plan, with all its variables moved or none.
typedef struct {
  tl_call call;
  tl_tensor tensors[TL_MAX_INPUTS + TL_MAX_RESULTS];
  tl_places places;
} trial;

static void set_up(trial* t, const tl_call* given, const tl_places* places, bool moved) {
  const int count = tl_operand_count(given);
  tl_call* call = &t->call;
  *call = *given, t->places = *places, t->places.workspace = place_of(TL_NO_WORKSPACE, count, moved);
  for (int i = 0; i < count; i++) {
    t->tensors[i] = *tl_operand_at(given, i), t->tensors[i].data = place_of(t->tensors[i].data, i, moved);
    *(i < call->input_count ? &call->inputs[i] : &call->outputs[i - call->input_count]) = &t->tensors[i];
  }
  for (int i = 0; i < TL_MAX_STEPS; i++) {
    if (!tl_has_free_digits(given, i)) continue;
    double* factor = &call->gemm.steps[i].step.a;
    *factor = tl_with_digits(*factor, SOME_DIGITS + distance_of(count + 1 + i, moved));
  }
}

static bool plan_trial(tl_plan* plan, const trial* t, const tl_card* card, const tl_choice* choice) {
  tl_plan_start(plan, card, &t->places);
  return tl_plan_call(plan, &t->call, choice) == 0 && plan->absent_count == 0;
}

// The one that moves so far, or -1.
static int variable_moved_by(const tl_call* call, uint64_t distance, bool is_float) {
  const int first_step = tl_operand_count(call) + 1;
  for (int variable = is_float ? first_step : 0; variable < first_step + TL_MAX_STEPS; variable++) {
    const bool exists = variable < first_step || tl_has_free_digits(call, variable - first_step);
    const uint64_t own = distance_of(variable, true);
    if (exists && (is_float ? rounded(SOME_DIGITS + own) - rounded(SOME_DIGITS) : own) == distance) return variable;
  }
  return -1;
}

// False if the word has changed, and no variable explains it.
static bool find_hole(tl_stencil* stencil, const tl_call* call, char* own, const char* other, bool is_float) {
  uint64_t before = 0, after = 0;
  memcpy(&before, own, is_float ? 4 : 8), memcpy(&after, other, is_float ? 4 : 8);
  if (before == after) return true;
  const int variable = variable_moved_by(call, after - before, is_float);
  if (variable < 0 || stencil->hole_count == TL_MOST_HOLES) return false;
  const uint64_t value = value_of(call, TL_NO_WORKSPACE, variable);
  stencil->holes[stencil->hole_count++] =
      (tl_hole){own, before - (is_float ? rounded(value) : value), is_float, variable};
  return true;
}

static bool find_holes(tl_stencil* stencil, const tl_call* call, void* own, const void* other, size_t bytes) {
  for (size_t at = 0; at + 8 <= bytes; at += 8) {
    char* word = (char*)own + at;
    const char* twin = (const char*)other + at;
    if (find_hole(stencil, call, word, twin, false)) continue;
    if (!find_hole(stencil, call, word, twin, true) || !find_hole(stencil, call, word + 4, twin + 4, true))
      return false;
  }
  return true;
}

static bool are_alike(const tl_action* a, const tl_action* b) {
  return a->kind == TL_RUN_KERNEL && b->kind == TL_RUN_KERNEL && !a->variant && a->launch.kernel == b->launch.kernel &&
         a->launch.grid == b->launch.grid && a->used_bytes == b->used_bytes && a->map_count == b->map_count;
}

static bool find_all_holes(tl_stencil* stencil, const tl_call* call, const tl_plan* other) {
  const tl_action *a = stencil->plan.first, *b = other->first;
  stencil->hole_count = 0;
  for (; a && b && are_alike(a, b); a = a->next, b = b->next) {
    if (!find_holes(stencil, call, a->params, b->params, (size_t)a->used_bytes) ||
        !find_holes(stencil, call, (void*)a->maps, b->maps, (size_t)a->map_count * sizeof *a->maps)) {
      return false;
    }
  }
  return !a && !b;
}

void tl_cut_stencil(tl_stencil* stencil, const tl_call* call, const tl_card* card, const tl_places* places,
                    const tl_choice* choice) {
  tl_plan other = {0};
  trial still, moved;
  set_up(&still, call, places, false), set_up(&moved, call, places, true);
  const bool cut = plan_trial(&stencil->plan, &still, card, choice) && plan_trial(&other, &moved, card, choice) &&
                   find_all_holes(stencil, &still.call, &other);
  stencil->state = cut ? TL_STENCIL_CUT : TL_STENCIL_REFUSED;
  tl_plan_release(&other);
}

void tl_fill_stencil(tl_stencil* stencil, const tl_call* call, char* workspace) {
  stencil->plan.places.workspace = workspace ? workspace : TL_NO_WORKSPACE;
  for (const tl_hole* hole = stencil->holes; hole < stencil->holes + stencil->hole_count; hole++) {
    const uint64_t value = value_of(call, stencil->plan.places.workspace, hole->variable);
    const uint64_t word = (hole->is_float ? rounded(value) : value) + hole->offset;
    hole->is_float ? memcpy(hole->word, &word, 4) : memcpy(hole->word, &word, 8);
  }
}
