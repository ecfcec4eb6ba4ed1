// The streams. Memory is allocated, freed and transferred on the main stream; kernels go to the launch stream, which is
// the main one unless a timer is recording.
#pragma once

// The main CUstream.
void* tl_gpu_main_stream(void);

// Sends launches to this CUstream, or to the main one again for NULL. A capture must be in the relaxed mode, since
// allocations and module loads go on meanwhile.
void tl_gpu_redirect(void* stream);
