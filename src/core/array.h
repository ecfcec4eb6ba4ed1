// Arrays on the heap that grow.
#pragma once

#include "core/types.h"

// Returns the array, which may have moved, with room for `needed` elements, and notes its new capacity. It starts as
// NULL, with a capacity of 0. Without memory this returns NULL, and the array stays as it was.
void* tl_array_reserve(void* array, int64_t* capacity, int64_t needed, size_t element_bytes);
