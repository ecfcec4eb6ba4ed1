// Positions for the ops that hold them to a bound, and their sort on the device.
#pragma once

#include "abi/sort.h"
#include "plan/glue.h"

// With no positions bound, `indices.at` is NULL.
int tl_plan_bounded(tl_plan* plan, const tl_call* call, const tl_bound_positions* given, int64_t bound,
                    tl_bounded_positions* positions);

// Sets *sorted to a temporary that will hold their entries in order.
int tl_plan_sort(tl_plan* plan, const tl_bounded_positions* positions, bool reference, const uint64_t** sorted);
