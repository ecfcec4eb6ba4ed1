// Stands in for this folder in a build without the CUDA toolkit, and for cuBLASLt in one without its header. No GPU
// ever opens, so nothing reaches the rest.
#include "core/error.h"
#include "gpu/cublas.h"
#include "gpu/graph.h"
#include "gpu/memory.h"
#include "gpu/module.h"
#include "gpu/monitor.h"
#include "gpu/nvrtc.h"
#include "gpu/run.h"
#include "gpu/streams.h"
#include "gpu/tensor_map.h"
#include "gpu/timeline.h"
#include "gpu/timer.h"
#include "gpu/trace.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)

#if defined(TL_NO_CUDA) || !__has_include(<cublasLt.h>)
int tl_cublas_open(tl_gpu* gpu) { return tl_fail("this build was made without cuBLASLt's header"); }
int tl_cublas_count(tl_gpu* gpu, const tl_cublas_gemm* gemm, int* count) { return tl_cublas_open(gpu); }
int tl_cublas_name(tl_gpu* gpu, const tl_cublas_gemm* gemm, int suggestion, tl_text* name) {
  return tl_cublas_open(gpu);
}
int tl_cublas_fastest(tl_gpu* gpu, const tl_plan* plan, int* suggestion) { return tl_cublas_open(gpu); }
int tl_cublas_multiply(tl_gpu* gpu, const tl_cublas_gemm* gemm, int suggestion) { return tl_cublas_open(gpu); }
void tl_close_cublas(tl_gpu* gpu) {}
#endif

#ifdef TL_NO_CUDA
static int absent(void) { return tl_fail("this build has no kernels: nvcc was not found when it was made"); }

int tl_gpu_count(void) { return 0; }
tl_gpu* tl_gpu_open(int ordinal, void* stream) { return absent(), NULL; }
void tl_gpu_close(tl_gpu* gpu) {}
int tl_gpu_enter(tl_gpu* gpu, bool* switched) { return absent(); }
void tl_gpu_leave(bool switched) {}
const tl_card* tl_gpu_card(const tl_gpu* gpu) { return NULL; }
int tl_gpu_driver_version(const tl_gpu* gpu) { return 0; }
int tl_gpu_synchronize(tl_gpu* gpu) { return 0; }
int tl_gpu_borrow_stream(tl_gpu* gpu, void* stream, tl_loan* loan) { return absent(); }
void tl_gpu_return_stream(tl_gpu* gpu, const tl_loan* loan) {}
int tl_gpu_restart_capture(tl_gpu* gpu, void* stream) { return absent(); }
bool tl_gpu_is_capturing(const tl_gpu* gpu) { return false; }

const tl_places* tl_gpu_places(const tl_gpu* gpu) { return NULL; }
int tl_gpu_place_tables(tl_gpu* gpu, const tl_plan* plan) { return absent(); }
const tl_variant* tl_gpu_lacks(const tl_gpu* gpu, const tl_plan* plan) { return NULL; }
int tl_gpu_add_variant(tl_gpu* gpu, uint64_t digest, const char* cubin) { return absent(); }
int tl_gpu_run(tl_gpu* gpu, const tl_plan* plan) { return absent(); }
int tl_gpu_launch(tl_gpu* gpu, const tl_launch* launch, const void* params) { return absent(); }
void tl_gpu_trace(tl_gpu* gpu, tl_trace* trace) {}
void tl_gpu_timeline(tl_gpu* gpu, tl_timeline* timeline) {}
int tl_tensor_map_encode(tl_tensor_map* map, const tl_tensor_map_spec* spec) { return absent(); }

int tl_module_add(tl_gpu* gpu, const char* name, const char* image) { return absent(); }
int tl_module_find_kernel(tl_gpu* gpu, const char* module, const char* symbol, tl_kernel* kernel) { return absent(); }
int tl_kernel_launch(tl_kernel* kernel, const tl_geometry* geometry, void** arguments) { return absent(); }
int tl_kernel_launch_with_part(tl_kernel* kernel, const tl_geometry* geometry, void* argument, size_t bytes) {
  return absent();
}
int tl_kernel_resident_blocks(tl_kernel* kernel, const tl_geometry* geometry, int* blocks) { return absent(); }
int tl_kernel_read_usage(const tl_kernel* kernel, tl_kernel_usage* usage) { return absent(); }
int64_t tl_kernel_parameter_bytes(const tl_kernel* kernel, int index) { return 0; }
int tl_kernel_most_threads(const tl_kernel* kernel, int* threads) { return absent(); }
int tl_kernel_wait(const tl_kernel* kernel) { return absent(); }

const char* tl_nvrtc_open(void) {
  return tl_refuse(
      "compiling needs NVRTC, and this build was made without nvcc. Install the CUDA toolkit, and build again");
}
bool tl_nvrtc_has_cache(void) { return false; }
int tl_nvrtc_compile(const tl_source* source, tl_compiled* compiled) { return absent(); }
void tl_compiled_release(tl_compiled* compiled) {}

int tl_gpu_pool_usage(tl_gpu* gpu, tl_pool_usage* usage) { return absent(); }
int tl_gpu_pool_trim(tl_gpu* gpu) { return absent(); }
void tl_gpu_sweep_tables(tl_gpu* gpu) {}
int tl_gpu_upload(tl_gpu* gpu, void* device, const void* host, int64_t bytes) { return absent(); }
int tl_gpu_download(tl_gpu* gpu, void* host, const void* device, int64_t bytes) { return absent(); }
int tl_gpu_allocate(tl_gpu* gpu, void** data, int64_t bytes) { return absent(); }
void tl_gpu_free(tl_gpu* gpu, void* data) {}

int tl_graph_record(tl_gpu* gpu) { return absent(); }
int tl_graph_finish(tl_gpu* gpu, tl_graph** graph) { return absent(); }
void tl_graph_abandon(tl_gpu* gpu) {}
int tl_graph_launch(tl_gpu* gpu, tl_graph* graph) { return absent(); }
void tl_graph_free(tl_graph* graph) {}

int tl_timer_record(tl_gpu* gpu) { return absent(); }
int tl_timer_start(tl_gpu* gpu) { return absent(); }
int tl_timer_stop(tl_gpu* gpu) { return absent(); }
int tl_timer_count_nodes(tl_gpu* gpu, int64_t* count) { return absent(); }
int tl_timer_read(tl_gpu* gpu, double* us) { return absent(); }
int tl_timer_finish(tl_gpu* gpu, tl_timer** timer) { return absent(); }
void tl_timer_abandon(tl_gpu* gpu) {}
int tl_timer_run(tl_gpu* gpu, tl_timer* timer, double* us) { return absent(); }
void tl_timer_free(tl_timer* timer) {}
int tl_gpu_flush_l2(tl_gpu* gpu, void* scratch, int64_t bytes) { return absent(); }
int tl_gpu_read_limits(tl_gpu_limits* limits) { return absent(); }
bool tl_gpu_read_clock(tl_gpu_clock* clock) { return false; }
#endif

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
