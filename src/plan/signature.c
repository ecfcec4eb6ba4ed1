#include "plan/signature.h"

#include <math.h>
#include <string.h>

enum { WORD = 8, ALIGNMENT = 256, MOST_STEPS = 8, MOST_OPERANDS = 12, MOST_RANK = 5 };

_Static_assert(offsetof(tl_step, a) + 2 * sizeof(double) == offsetof(tl_step, operand), "a step's numbers come last");

// The larger settings, the head of the call, the counters, and each step and operand.
_Static_assert(offsetof(tl_gemm_call, steps) <= offsetof(tl_attention_call, steps) &&
                   offsetof(tl_attention_call, steps) + offsetof(tl_call, inputs) + WORD +
                           MOST_STEPS * sizeof(tl_bound_step) + (size_t)MOST_OPERANDS * (1 + 2 * MOST_RANK) * WORD <=
                       (size_t)TL_SIGNATURE_WORDS * WORD,
               "the longest signature must fit");

static const uint64_t DIGITS = (1ULL << 52) - 1;

static uint64_t bits_of(double x) {
  uint64_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

uint64_t tl_digits_of(double x) { return bits_of(x) & DIGITS; }

double tl_with_digits(double x, uint64_t digits) {
  const uint64_t bits = (bits_of(x) & ~DIGITS) | digits;
  memcpy(&x, &bits, sizeof x);
  return x;
}

// Planners make exceptions for 0 and 1, and may halve a factor, which must not round it.
bool tl_has_free_digits(const tl_call* call, int step) {
  if (call->family != TL_GEMM || step >= call->gemm.step_count) return false;
  const tl_step* s = &call->gemm.steps[step].step;
  return s->kind == TL_STEP_AFFINE && tl_digits_of(s->a) != 0 && fabs(s->a) >= 0x1p-100 && fabs(s->a) < 0x1p100;
}

static inline uint64_t* add_bytes(uint64_t* end, const void* bytes, size_t count) {
  memcpy(end, bytes, count);
  return end + count / WORD;
}

// Steps reach their tensors by their places in the call.
static uint64_t* add_steps(uint64_t* end, const tl_call* call, const tl_bound_step* steps, int count) {
  if (count > MOST_STEPS) return NULL;
  for (int i = 0; i < count; i++) {
    const tl_step* step = &steps[i].step;
    if (step->map) return NULL;
    end = add_bytes(end, step, offsetof(tl_step, a));
    *end++ = bits_of(step->a) | (tl_has_free_digits(call, i) ? DIGITS : 0), *end++ = bits_of(step->b);
    end = add_bytes(end, &steps[i].input, sizeof *steps - offsetof(tl_bound_step, input));
  }
  return end;
}

static uint64_t* add_product(uint64_t* end, const tl_call* call) {
  const tl_gemm_call* g = &call->gemm;
  if (g->offsets || g->gather || g->order) return NULL;
  return add_steps(add_bytes(end, g, offsetof(tl_gemm_call, steps)), call, g->steps, g->step_count);
}

static uint64_t* add_attention(uint64_t* end, const tl_call* call) {
  const tl_attention_call* a = &call->attention;
  if (a->q_offsets.given || a->kv_offsets.given || a->kv_lengths.given || a->pages.given || a->block_indices.given)
    return NULL;
  return add_steps(add_bytes(end, a, offsetof(tl_attention_call, steps)), call, a->steps, a->step_count);
}

static uint64_t* add_settings(uint64_t* end, const tl_call* call) {
  switch (call->family) {
    case TL_GEMM: return add_product(end, call);
    case TL_ATTENTION: return add_attention(end, call);
    case TL_NORM: return add_bytes(end, &call->norm, sizeof call->norm);
    default: return NULL;
  }
}

static uint64_t* add_operand(uint64_t* end, const tl_call* call, int place) {
  const tl_tensor* t = tl_operand_at(call, place);
  if (!t->data || t->layout || t->rank > MOST_RANK) return NULL;
  int twin = 0;
  while (tl_operand_at(call, twin)->data != t->data) twin++;
  *end++ = (uintptr_t)t->data % ALIGNMENT | t->dtype << 8 | t->rank << 16 | twin << 24;
  for (int axis = 0; axis < t->rank; axis++) *end++ = (uint64_t)t->shape[axis], *end++ = (uint64_t)t->strides[axis];
  return end;
}

bool tl_sign(const tl_call* call, const tl_places* places, tl_signature* signature) {
  if (call->config || call->layout || places->instrumented || tl_operand_count(call) > MOST_OPERANDS) return false;
  uint64_t* end = add_settings(signature->words, call);
  for (int place = 0; end && place < tl_operand_count(call); place++) end = add_operand(end, call, place);
  if (!end) return false;
  end = add_bytes(end, call, offsetof(tl_call, inputs));
  *end++ = (uintptr_t)places->counters;
  signature->count = end - signature->words;
  return true;
}
