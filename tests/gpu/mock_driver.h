// A libcuda that runs nothing, and records what it is asked for. Device memory is the host's.
#pragma once

#include <cuda.h>
#include <stdbool.h>

#include "plan/card.h"

enum { MOCK_LAUNCHES = 16 };

typedef struct {
  const char* kernel;
  unsigned grid, block, cluster, shared;
  bool early;
  CUstream stream;
  void* first_word;  // of its argument
  size_t bytes;      // of that, if it came as a buffer
} mock_launch;

typedef struct {
  const tl_card* card;  // that it plays
  int fail_at;          // if not 0, the call with this number fails, counting those that make or launch something
  int calls;
  bool refuses_buffers;  // in the place of a launch's arguments

  CUstream capturing;  // a stream that is capturing, if not NULL, and the number of its capture
  cuuint64_t capture;
  CUstreamCaptureMode mode;

  int launch_count, uploads, loads, encodings, device_waits;
  int reused_maps;                      // of the encodings, those that only replaced an address
  CUstream waited_for;                  // last
  mock_launch launches[MOCK_LAUNCHES];  // the first few

  // What has been made and not yet ended.
  int allocations, modules, streams, pools, retained, pushed;
} mock_state;

extern mock_state mock;
