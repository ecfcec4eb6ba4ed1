// Compiling CUDA source with NVRTC, which is opened at the first use and needs no GPU.
#pragma once

#include "core/types.h"

typedef struct {
  const char *text, *file;  // `file` names the text in messages, and its folder is searched for includes
  const char* kernel;       // a name whose symbol is wanted, such as "softmax<128>", or NULL
  int32_t header_count, flag_count;
  const char **header_names, **header_texts, **flags;
} tl_source;

// `log` holds the errors or the warnings, and may be there when compiling has failed.
typedef struct {
  char *log, *symbol, *ptx, *cubin;
  int64_t cubin_bytes;
} tl_compiled;

// Opens the library if need be. Gives its real path, or NULL with an error that says what to install.
const char* tl_nvrtc_open(void);

// Whether the open library keeps compiled code, as it does from 12.9 on, and so knows --no-cache.
bool tl_nvrtc_has_cache(void);

// `compiled` starts zeroed, and must be released whatever the outcome.
int tl_nvrtc_compile(const tl_source* source, tl_compiled* compiled);
void tl_compiled_release(tl_compiled* compiled);
