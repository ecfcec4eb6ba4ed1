#include "core/array.h"

#include <stdlib.h>

enum { LEAST_CAPACITY = 64 };

void* tl_array_reserve(void* array, int64_t* capacity, int64_t needed, size_t element_bytes) {
  if (array && needed <= *capacity) return array;
  const int64_t larger = 2 * needed + LEAST_CAPACITY;
  void* grown = realloc(array, (size_t)larger * element_bytes);
  if (grown) *capacity = larger;
  return grown;
}
