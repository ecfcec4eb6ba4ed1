// The one context that scripts run in. It is for the CPU until a GPU is opened, and lasts as long as the process. Lua
// provides its workspaces.
#pragma once

#include "engine/engine.h"

// NULL without memory.
tl_context* tl_script_context(void);

// Replaces the context by one for this GPU, which stays current. Fails, saying why, and then changes nothing.
int tl_script_open_gpu(int ordinal);

// Replaces the context by the caller's, which is for that GPU and must never end.
void tl_script_adopt_gpu(tl_context* on_gpu, int ordinal);

// Runs a call, with the choice that it asks for if none is given. The context has the workspace only meanwhile, so no
// error in Lua can leave it with one that has been freed.
int tl_script_run(const tl_call* call, const tl_choice* choice, void* workspace, int64_t bytes);

// The same, with the scratch memory of buffer.h for a workspace. If that cannot be large enough, the status says so.
int tl_script_run_in_scratch(const tl_call* call, const tl_choice* choice);
