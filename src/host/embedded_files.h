// The files that the build puts inside the program:
//   "lua/tilua/init.lua"        Lua modules: ours as source, and the libraries as bytecode
//   "src/kernels/ptx/tma.cuh"   the headers that kernels may include, for NVRTC
//   "docs/reference/gemm.md"    the reference manual, for help()
//   "ffi.h", "build"            host/ffi.h preprocessed, and the name of this build
#pragma once

#include "core/embedded.h"

extern const tl_embedded* const tl_embedded_files[];
