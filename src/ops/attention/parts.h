// The parts of a request for attention. Each expects those above it to have been done.
#pragma once

#include "ops/request.h"

// Reads the sizes of q, k and v, and the options that say where the sequences lie in them.
int tl_bind_sequences(tl_call* call, const tl_attention_options* o);

// The options that say which keys a query sees: causal, window, layout and block_indices.
int tl_bind_rules(tl_call* call, const tl_attention_options* o);

// `scale`, `score` and `sinks`.
int tl_bind_scores(tl_call* call, const tl_attention_options* o);

// Sets the call's pairs, flops and bytes.
int tl_count_attention(tl_call* call);
