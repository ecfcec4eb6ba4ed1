// Planning for the described cards.
#pragma once

#include "audit.h"
#include "draw.h"

extern const char* const CARDS[3];

tl_context* planning_context(void);

// Emptied, for the next tl_request_ function to fill.
tl_request* new_request(void);

// Its plan has passed the audit, and lasts until the next.
const tl_plan* audited(const tl_call* call, const tl_card* card, const tl_choice* choice);

// If the call has a signature, a stencil of it must pass the audit at other addresses.
void audit_stencil(const tl_call* call, const tl_card* card, const tl_choice* choice);

// On the card's best backend. It fails if the config is illegal.
int choose_for(const char* card, const tl_call* call, const char* config, tl_choice* choice);
