// The one interface that Lua sees. The build preprocesses this file with TL_FFI defined and embeds the result as the
// FFI declarations, so the headers below hold plain declarations only, and include no system header themselves.
#pragma once

#include "core/buffer.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/types.h"
#include "embedded.h"
#include "gpu/device.h"
#include "gpu/memory.h"
#include "gpu/module.h"
#include "gpu/monitor.h"
#include "gpu/nvrtc.h"
#include "gpu/nvtx.h"
#include "gpu/tensor_map.h"
#include "gpu/timer.h"
#include "gpu/trace.h"
#include "ops/copy_blocks.h"
#include "ops/glue/glue.h"
#include "ops/judge.h"
#include "repl/interrupt.h"
#include "system.h"
