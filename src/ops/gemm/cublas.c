// cuBLAS is column-major, so it is asked for the transpose: d' = b' a'.
#include "ops/gemm/cublas.h"

#include "core/error.h"

#if defined(TL_NO_CUDA) || !__has_include(<cublasLt.h>)

int tl_cublas_open(void) { return tl_fail("this build was made without cuBLASLt's header"); }

int tl_cublas_multiply(const tl_cublas_gemm* gemm) { return (void)gemm, tl_cublas_open(); }

#else

#include <cublasLt.h>
#include <dlfcn.h>
#include <stdio.h>

#include "gpu/launch.h"
#include "reference/element.h"

#define ENTRIES(X)                         \
  X(cublasLtCreate)                        \
  X(cublasLtGetStatusString)               \
  X(cublasLtMatmulDescInit_internal)       \
  X(cublasLtMatmulDescSetAttribute)        \
  X(cublasLtMatrixLayoutInit_internal)     \
  X(cublasLtMatrixLayoutSetAttribute)      \
  X(cublasLtMatmulPreferenceInit_internal) \
  X(cublasLtMatmulPreferenceSetAttribute)  \
  X(cublasLtMatmulAlgoGetHeuristic)        \
  X(cublasLtMatmul)

static struct {
#define FIELD(name) __typeof__(name)* name;  // NOLINT(bugprone-macro-parentheses): a declarator
  ENTRIES(FIELD)
  cublasLtHandle_t handle;
} lt;

static int check(cublasStatus_t status, const char* what) {
  return status == CUBLAS_STATUS_SUCCESS ? 0 : tl_fail("%s: %s", what, lt.cublasLtGetStatusString(status));
}

#define CALL(name, ...) TL_TRY(check(lt.name(__VA_ARGS__), #name))
#define SET(setter, target, attribute, type, value) CALL(setter, target, attribute, &(type){value}, sizeof(type))

int tl_cublas_open(void) {
  if (lt.handle) return 0;
  char name[64];
  snprintf(name, sizeof name, "/usr/local/cuda/lib64/libcublasLt.so.%d", CUBLAS_VER_MAJOR);
  const char* bare_name = name + sizeof "/usr/local/cuda/lib64";
  void* library = dlopen(bare_name, RTLD_NOW);
  if (!library) library = dlopen(name, RTLD_NOW);
  if (!library) return tl_fail("%s was not found; install cuBLAS, or name its folder in LD_LIBRARY_PATH", bare_name);
#define RESOLVE(entry) \
  if (!(lt.entry = (__typeof__(entry)*)dlsym(library, #entry))) return tl_fail("%s lacks " #entry, bare_name);
  ENTRIES(RESOLVE)
  CALL(cublasLtCreate, &lt.handle);
  return 0;
}

// `lines` lines of `width` contiguous elements.
static int describe(cublasLtMatrixLayout_t layout, const tl_matrix* m, int batches, int width, int lines,
                    int64_t line) {
  const cudaDataType type = m->dtype == TL_BF16 ? CUDA_R_16BF : m->dtype == TL_F16 ? CUDA_R_16F : CUDA_R_32F;
  CALL(cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, type, (uint64_t)width, (uint64_t)lines, line);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batches);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, m->inner);
  return 0;
}

static int describe_operand(cublasLtMatrixLayout_t layout, const tl_matrix* m, int batches, int rows, int cols,
                            bool row_major) {
  return row_major ? describe(layout, m, batches, cols, rows, m->row)
                   : describe(layout, m, batches, rows, cols, m->col);
}

static int describe_operation(cublasLtMatmulDesc_t operation, const tl_cublas_gemm* g) {
  static const cublasLtEpilogue_t EPILOGUES[][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
                                                    {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
                                                    {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS}};
  CALL(cublasLtMatmulDescInit_internal, operation, sizeof *operation,
       g->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
#define SET_OPERATION(...) SET(cublasLtMatmulDescSetAttribute, operation, __VA_ARGS__)
  SET_OPERATION(CUBLASLT_MATMUL_DESC_TRANSA, int32_t, g->b_row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_TRANSB, int32_t, g->a_row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, EPILOGUES[g->activation][g->bias != NULL]);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void*, g->bias);
  return 0;
}

// The largest power of two, up to 256, that divides the address of every batch.
static uint32_t alignment(const tl_matrix* m) {
  const uint64_t bits = (uintptr_t)m->data | (uint64_t)(m->inner * tl_dtype_size(m->dtype)) | 256;
  return (uint32_t)(bits & -bits);
}

// Split products must be summed in f32, as ours are.
static int describe_wishes(cublasLtMatmulPreference_t wishes, const tl_cublas_gemm* g) {
  CALL(cublasLtMatmulPreferenceInit_internal, wishes, sizeof *wishes);
#define WISH(...) SET(cublasLtMatmulPreferenceSetAttribute, wishes, __VA_ARGS__)
  WISH(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, (uint64_t)g->workspace_bytes);
  WISH(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment(&g->b));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment(&g->a));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment(&g->c));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment(&g->d));
  return 0;
}

int tl_cublas_multiply(const tl_cublas_gemm* g) {
  TL_TRY(tl_cublas_open());
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, c, d;
  cublasLtMatmulPreferenceOpaque_t wishes;
  TL_TRY(describe_operation(&operation, g));
  TL_TRY(describe_operand(&a, &g->a, g->batches, g->m, g->k, g->a_row_major));
  TL_TRY(describe_operand(&b, &g->b, g->batches, g->k, g->n, g->b_row_major));
  TL_TRY(describe_operand(&c, &g->c, g->batches, g->m, g->n, true));
  TL_TRY(describe_operand(&d, &g->d, g->batches, g->m, g->n, true));
  TL_TRY(describe_wishes(&wishes, g));
  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  CALL(cublasLtMatmulAlgoGetHeuristic, lt.handle, &operation, &b, &a, &c, &d, &wishes, 1, &best, &found);
  if (!found) return tl_fail("cuBLASLt has no algorithm for this product");
  CALL(cublasLtMatmul, lt.handle, &operation, &g->alpha, g->b.data, &b, g->a.data, &a, &g->beta, g->c.data, &c,
       g->d.data, &d, &best.algo, g->workspace, (size_t)g->workspace_bytes, tl_gpu_stream());
  return 0;
}

#endif
