#include "gpu/nvtx.h"

// NVTX is header-only. Some installs of the toolkit leave it out.
#if !defined(TL_NO_CUDA) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

void tl_range_push(const char* name) { nvtxRangePushA(name); }
void tl_range_pop(void) { nvtxRangePop(); }
#else
void tl_range_push(const char* name) { (void)name; }
void tl_range_pop(void) {}
#endif
