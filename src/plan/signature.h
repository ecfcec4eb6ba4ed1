// All that a call's plan depends on, but for where its tensors and its workspace lie, and the digits of a product's
// factors. Of those addresses a planner may heed only which are equal, and how they are aligned, up to 256 bytes.
#pragma once

#include "ops/call.h"
#include "plan/plan.h"

enum { TL_SIGNATURE_WORDS = 320 };

typedef struct {
  int64_t count;
  uint64_t words[TL_SIGNATURE_WORDS];
} tl_signature;

// False if the call has none. That is so for ops that are quick to plan, and for calls that point at anything but
// tensors: a config, a layout, positions or a map.
bool tl_sign(const tl_call* call, const tl_places* places, tl_signature* signature);

// Whether this step multiplies by a number of which the signature has only the sign and the exponent, so that a factor
// that changes from call to call needs no new plan.
bool tl_has_free_digits(const tl_call* call, int step);

// The 52 bits of a number's fraction.
uint64_t tl_digits_of(double x);
double tl_with_digits(double x, uint64_t digits);

// The inputs, and then the outputs.
static inline int tl_operand_count(const tl_call* call) { return call->input_count + call->output_count; }
static inline const tl_tensor* tl_operand_at(const tl_call* call, int place) {
  return place < call->input_count ? call->inputs[place] : call->outputs[place - call->input_count];
}
