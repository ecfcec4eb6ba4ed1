// Errors. A function that can fail returns 0, or -1 after leaving a message here. Nothing exits.
#pragma once

#include "core/types.h"

// The message of the latest failure.
const char* tl_error(void);

#ifndef TL_FFI
// Sets the message and returns -1.
int tl_fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

#define TL_TRY(call)            \
  do {                          \
    if ((call) != 0) return -1; \
  } while (0)
#endif
