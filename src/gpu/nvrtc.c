#ifndef TL_NO_CUDA
#include "gpu/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

enum { MAJOR = CUDA_VERSION / 1000 };

#define ENTRIES(X)          \
  X(nvrtcVersion)           \
  X(nvrtcGetErrorString)    \
  X(nvrtcCreateProgram)     \
  X(nvrtcDestroyProgram)    \
  X(nvrtcAddNameExpression) \
  X(nvrtcCompileProgram)    \
  X(nvrtcGetLoweredName)    \
  X(nvrtcGetProgramLogSize) \
  X(nvrtcGetProgramLog)     \
  X(nvrtcGetPTXSize)        \
  X(nvrtcGetPTX)            \
  X(nvrtcGetCUBINSize)      \
  X(nvrtcGetCUBIN)

static struct {
#define FIELD(name) __typeof__(name)* name;  // NOLINT(bugprone-macro-parentheses): a declarator
  ENTRIES(FIELD)
} nvrtc;

static int check(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? 0 : tl_fail("%s", nvrtc.nvrtcGetErrorString(result));
}

// `folder` is empty, for the loader's own search, or ends in a slash.
static void* open_in(const char* root, const char* folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", root, folder, MAJOR);
  return dlopen(path, RTLD_NOW);
}

static void* find_library(void) {
  const char *named = getenv("TILUA_NVRTC"), *home = getenv("CUDA_HOME");
  if (named && *named) return dlopen(named, RTLD_NOW);
  void* library = open_in("", "");
  if (!library && home) library = open_in(home, "/lib64/");
  return library ? library : open_in("/usr/local/cuda", "/lib64/");
}

// NVRTC opens its companion by name alone, which fails if their folder is not on the loader's path.
static void preload_builtins(const char* library_path) {
  int major = 0, minor = 0;
  char path[PATH_MAX];
  const int folder_length = (int)(strrchr(library_path, '/') - library_path);
  nvrtc.nvrtcVersion(&major, &minor);
  snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", folder_length, library_path, major, minor);
  dlopen(path, RTLD_NOW);
}

static int load(char path[PATH_MAX]) {
  void* library = find_library();
  if (!library) {
    return tl_fail(
        "compiling needs NVRTC (%s). Install the CUDA %d toolkit, or just its cuda-nvrtc package; if it is in an "
        "unusual place, set TILUA_NVRTC to the path of libnvrtc.so.%d",
        dlerror(), MAJOR, MAJOR);
  }
#define RESOLVE(name)                        \
  if (!(nvrtc.name = dlsym(library, #name))) \
    return tl_fail("the NVRTC library is too old, or not NVRTC: it lacks " #name);
  ENTRIES(RESOLVE)
  Dl_info info;
  if (!dladdr((void*)nvrtc.nvrtcVersion, &info) || !realpath(info.dli_fname, path)) {
    return tl_fail("cannot tell where NVRTC was loaded from");
  }
  preload_builtins(path);
  return 0;
}

const char* tl_nvrtc_open(void) {
  static char path[PATH_MAX];
  static bool loaded;
  if (!loaded) loaded = load(path) == 0;
  return loaded ? path : NULL;
}

bool tl_nvrtc_has_cache(void) {
  int major = 0, minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  return major > 12 || (major == 12 && minor >= 9);
}

// Copies one of a program's products to new memory. Texts come with their NUL.
static int fetch(nvrtcProgram program, __typeof__(nvrtcGetPTXSize)* size_of, __typeof__(nvrtcGetPTX)* get, char** data,
                 size_t* bytes) {
  TL_TRY(check(size_of(program, bytes)));
  *data = calloc(*bytes + 1, 1);
  return *data ? check(get(program, *data)) : tl_fail("out of host memory");
}

static int find_symbol(nvrtcProgram program, const char* kernel, char** symbol) {
  const char* lowered = NULL;
  TL_TRY(check(nvrtc.nvrtcGetLoweredName(program, kernel, &lowered)));
  *symbol = strdup(lowered);
  return *symbol ? 0 : tl_fail("out of host memory");
}

static int compile(nvrtcProgram program, const tl_source* source, tl_compiled* compiled) {
  size_t bytes = 0;
  if (source->kernel) TL_TRY(check(nvrtc.nvrtcAddNameExpression(program, source->kernel)));
  const nvrtcResult result = nvrtc.nvrtcCompileProgram(program, source->flag_count, source->flags);
  TL_TRY(fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, &compiled->log, &bytes));
  TL_TRY(check(result));
  TL_TRY(fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, &compiled->ptx, &bytes));
  TL_TRY(fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, &compiled->cubin, &bytes));
  compiled->cubin_bytes = (int64_t)bytes;
  return source->kernel ? find_symbol(program, source->kernel, &compiled->symbol) : 0;
}

int tl_nvrtc_compile(const tl_source* source, tl_compiled* compiled) {
  nvrtcProgram program = NULL;
  if (!tl_nvrtc_open()) return -1;
  TL_TRY(check(nvrtc.nvrtcCreateProgram(&program, source->text, source->file, source->header_count,
                                        source->header_texts, source->header_names)));
  const int status = compile(program, source, compiled);
  nvrtc.nvrtcDestroyProgram(&program);
  return status;
}

void tl_compiled_release(tl_compiled* compiled) {
  free(compiled->log);
  free(compiled->symbol);
  free(compiled->ptx);
  free(compiled->cubin);
  *compiled = (tl_compiled){0};
}
#endif
