// Peeling: where a product's last wave would leave much of the card idle, a first launch takes the columns that fill
// whole waves, and a second takes the rest in smaller tiles. Unlike a split of the last wave, it needs no temporary.
#pragma once

#include "plan/gemm/config.h"

typedef struct {
  int32_t first;          // of the columns that the second launch takes, or 0 if there is only one
  tl_gemm_config config;  // of that launch
  double cost;            // of both, in microseconds
} tl_peeling;

// What `c` comes to. Nothing is peeled unless it wishes that, and the product allows it.
tl_peeling tl_peeling_of(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_cost_weights* weights);
