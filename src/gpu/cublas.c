// cuBLAS is column-major, so it is asked for the transpose: d' = b' a'.
#if !defined(TL_NO_CUDA) && __has_include(<cublasLt.h>)
#include "gpu/cublas.h"

#include <cublasLt.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "gpu/cublas_state.h"
#include "gpu/memory.h"

enum { BEST_ALIGNMENT = 256, WORKSPACE_BYTES = 32 << 20 };  // the workspace that NVIDIA recommends for Hopper

typedef struct {
  int count;
  cublasLtMatmulAlgo_t algorithms[TL_CUBLAS_SUGGESTIONS];
} suggestions;

tl_cublas_gemm tl_cublas_key(const tl_cublas_gemm* gemm) {
  tl_cublas_gemm key = *gemm;
  for (tl_cublas_matrix* m = key.operands; m < key.operands + TL_CUBLAS_OPERANDS; m++) {
    const uintptr_t bits = (uintptr_t)m->data | BEST_ALIGNMENT;
    m->data = (char*)(bits & -bits);  // NOLINT(performance-no-int-to-ptr): only compared
  }
  key.device_alpha = key.device_beta = NULL;
  key.alpha = 1, key.beta = gemm->beta != 0;
  return key;
}

static int check(const tl_cublas* lt, cublasStatus_t status, const char* what) {
  return status == CUBLAS_STATUS_SUCCESS ? 0 : tl_fail("%s: %s", what, lt->cublasLtGetStatusString(status));
}

#define CALL(name, ...) TL_TRY(check(lt, lt->name(__VA_ARGS__), #name))
#define SET(setter, target, attribute, type, value) CALL(setter, target, attribute, &(type){value}, sizeof(type))

static int set_up(tl_gpu* gpu, tl_cublas* lt) {
  const tl_text name = tl_format("libcublasLt.so.%d", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.s, RTLD_NOW);
  if (!library) library = dlopen(tl_format("/usr/local/cuda/lib64/%s", name.s).s, RTLD_NOW);
  if (!library) return tl_fail("%s was not found; install cuBLAS, or name its folder in LD_LIBRARY_PATH", name.s);
#define RESOLVE(entry) \
  if (!(lt->entry = (__typeof__(entry)*)dlsym(library, #entry))) return tl_fail("%s lacks " #entry, name.s);
  TL_CUBLAS_ENTRIES(RESOLVE)
  TL_TRY(tl_gpu_allocate(gpu, &lt->workspace, WORKSPACE_BYTES));
  if (!lt->workspace) return tl_fail("there is no memory for cuBLASLt's workspace");
  lt->suggested = (tl_memo){.key_bytes = sizeof(tl_cublas_gemm), .value_bytes = sizeof(suggestions)};
  lt->winners = (tl_memo){.key_bytes = sizeof(uint64_t), .value_bytes = sizeof(int)};
  CALL(cublasLtCreate, &lt->handle);
  return 0;
}

int tl_cublas_open(tl_gpu* gpu) {
  if (gpu->cublas) return 0;
  gpu->cublas = calloc(1, sizeof *gpu->cublas);
  if (!gpu->cublas) return tl_fail("out of host memory");
  return set_up(gpu, gpu->cublas) ? (tl_close_cublas(gpu), -1) : 0;
}

void tl_close_cublas(tl_gpu* gpu) {
  tl_cublas* lt = gpu->cublas;
  if (!lt) return;
  if (lt->handle) lt->cublasLtDestroy(lt->handle);
  if (lt->workspace) tl_gpu_free(gpu, lt->workspace);
  tl_memo_clear(&lt->suggested), tl_memo_clear(&lt->winners);
  free(lt);
  gpu->cublas = NULL;
}

typedef struct {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, c, d;
} description;

static int describe_matrix(const tl_cublas* lt, cublasLtMatrixLayout_t layout, const tl_cublas_matrix* m, int batches) {
  static const cudaDataType TYPES[] = {[TL_BF16] = CUDA_R_16BF,
                                       [TL_F16] = CUDA_R_16F,
                                       [TL_F32] = CUDA_R_32F,
                                       [TL_E4M3] = CUDA_R_8F_E4M3,
                                       [TL_E5M2] = CUDA_R_8F_E5M2};
  CALL(cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, TYPES[m->dtype], (uint64_t)m->width,
       (uint64_t)m->lines, m->line);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batches);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, m->batch);
  return 0;
}

#define SET_OPERATION(...) SET(cublasLtMatmulDescSetAttribute, operation, __VA_ARGS__)

static int describe_epilogue(const tl_cublas* lt, cublasLtMatmulDesc_t operation, const tl_cublas_gemm* g) {
  static const cublasLtEpilogue_t EPILOGUES[][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
                                                    {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
                                                    {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS},
                                                    {CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_AUX_BIAS}};
  const tl_cublas_matrix *bias = &g->operands[TL_CUBLAS_BIAS], *kept = &g->operands[TL_CUBLAS_KEPT];
  SET_OPERATION(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, EPILOGUES[g->activation + (kept->lines > 0)][bias->lines > 0]);
  if (bias->lines) {
    SET_OPERATION(CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void*, bias->data);
    SET_OPERATION(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, int64_t, bias->batch);
  }
  if (kept->lines) {
    SET_OPERATION(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, const void*, kept->data);
    SET_OPERATION(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t, kept->line);
    SET_OPERATION(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, int64_t, kept->batch);
  }
  return 0;
}

static int describe_scales(const tl_cublas* lt, cublasLtMatmulDesc_t operation, const tl_cublas_gemm* g) {
  SET_OPERATION(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t, (int8_t)g->fast);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, const void*, g->operands[TL_CUBLAS_B_SCALES].data);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, const void*, g->operands[TL_CUBLAS_A_SCALES].data);
  if (g->scalings[0] == TL_CUBLAS_SCALAR) return 0;
#if CUBLAS_VERSION >= 120900
  static const int32_t MODES[] = {CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F,
                                  CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F};
  SET_OPERATION(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, int32_t, MODES[g->scalings[1]]);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, int32_t, MODES[g->scalings[0]]);
  return 0;
#else
  return tl_fail("scales for rows or blocks need cuBLAS 12.9");
#endif
}

static int describe(const tl_cublas* lt, description* to, const tl_cublas_gemm* g) {
  const tl_cublas_matrix* m = g->operands;
  cublasLtMatmulDesc_t operation = &to->operation;
  CALL(cublasLtMatmulDescInit_internal, operation, sizeof *operation,
       g->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_TRANSA, int32_t, m[TL_CUBLAS_B].turned ? CUBLAS_OP_T : CUBLAS_OP_N);
  SET_OPERATION(CUBLASLT_MATMUL_DESC_TRANSB, int32_t, m[TL_CUBLAS_A].turned ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (g->on_device) SET_OPERATION(CUBLASLT_MATMUL_DESC_POINTER_MODE, int32_t, CUBLASLT_POINTER_MODE_DEVICE);
  TL_TRY(describe_epilogue(lt, operation, g));
  if (tl_is_fp8(m[TL_CUBLAS_A].dtype)) TL_TRY(describe_scales(lt, operation, g));
  TL_TRY(describe_matrix(lt, &to->a, &m[TL_CUBLAS_A], g->batches));
  TL_TRY(describe_matrix(lt, &to->b, &m[TL_CUBLAS_B], g->batches));
  TL_TRY(describe_matrix(lt, &to->c, &m[TL_CUBLAS_C], g->batches));
  return describe_matrix(lt, &to->d, &m[TL_CUBLAS_D], g->batches);
}

// The largest power of two, up to 256, that divides the address of every batch.
static uint32_t alignment(const tl_cublas_matrix* m) {
  const uint64_t bits = (uintptr_t)m->data | (uint64_t)(m->batch * tl_dtype_size(m->dtype)) | BEST_ALIGNMENT;
  return (uint32_t)(bits & -bits);
}

// Split products must be summed in f32, as ours are.
static int describe_wishes(const tl_cublas* lt, cublasLtMatmulPreference_t wishes, const tl_cublas_matrix* m) {
  CALL(cublasLtMatmulPreferenceInit_internal, wishes, sizeof *wishes);
#define WISH(...) SET(cublasLtMatmulPreferenceSetAttribute, wishes, __VA_ARGS__)
  WISH(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES);
  WISH(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment(&m[TL_CUBLAS_B]));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment(&m[TL_CUBLAS_A]));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment(&m[TL_CUBLAS_C]));
  WISH(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment(&m[TL_CUBLAS_D]));
  return 0;
}

// An epilogue that this version lacks for the product has no suggestions.
static int ask(const tl_cublas* lt, const tl_cublas_gemm* g, suggestions* answer) {
  description d;
  cublasLtMatmulPreferenceOpaque_t wishes;
  cublasLtMatmulHeuristicResult_t results[TL_CUBLAS_SUGGESTIONS];
  TL_TRY(describe(lt, &d, g));
  TL_TRY(describe_wishes(lt, &wishes, g->operands));
  const cublasStatus_t status = lt->cublasLtMatmulAlgoGetHeuristic(
      lt->handle, &d.operation, &d.b, &d.a, &d.c, &d.d, &wishes, TL_CUBLAS_SUGGESTIONS, results, &answer->count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return answer->count = 0;
  TL_TRY(check(lt, status, "cublasLtMatmulAlgoGetHeuristic"));
  for (int i = 0; i < answer->count; i++) answer->algorithms[i] = results[i].algo;
  return 0;
}

static const suggestions* suggested(tl_gpu* gpu, const tl_cublas_gemm* g) {
  if (tl_cublas_open(gpu)) return NULL;
  tl_cublas* lt = gpu->cublas;
  const tl_cublas_gemm key = tl_cublas_key(g);
  const suggestions* known = tl_memo_find(&lt->suggested, &key);
  suggestions answer = {0};
  if (known || ask(lt, &key, &answer)) return known;
  return tl_memo_add(&lt->suggested, &key, &answer);
}

static const cublasLtMatmulAlgo_t* algorithm_for(tl_gpu* gpu, const tl_cublas_gemm* g, int suggestion) {
  const suggestions* list = suggested(gpu, g);
  if (list && list->count == 0) return tl_refuse("cuBLASLt has no algorithm for this product");
  return list ? &list->algorithms[suggestion < list->count ? suggestion : 0] : NULL;
}

int tl_cublas_count(tl_gpu* gpu, const tl_cublas_gemm* gemm, int* count) {
  const suggestions* list = suggested(gpu, gemm);
  *count = list ? list->count : 0;
  return list ? 0 : -1;
}

int tl_cublas_name(tl_gpu* gpu, const tl_cublas_gemm* gemm, int suggestion, tl_text* name) {
  static const struct {
    const char* label;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    size_t bytes;
  } SETTINGS[] = {{"id", CUBLASLT_ALGO_CONFIG_ID, 4},
                  {" tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
                  {" stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
                  {" cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
                  {" splits", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
                  {" swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
                  {" option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4}};
  const cublasLtMatmulAlgo_t* algorithm = algorithm_for(gpu, gemm, suggestion);
  const tl_cublas* lt = gpu->cublas;
  if (!algorithm) return -1;
  name->s[0] = 0;
  for (int i = 0; i < TL_COUNT(SETTINGS); i++) {
    int32_t value = 0;
    CALL(cublasLtMatmulAlgoConfigGetAttribute, algorithm, SETTINGS[i].attribute, &value, SETTINGS[i].bytes, NULL);
    tl_append_text(name->s, sizeof name->s, "%s %d", SETTINGS[i].label, value);
  }
  return 0;
}

int tl_cublas_multiply(tl_gpu* gpu, const tl_cublas_gemm* g, int suggestion) {
  const cublasLtMatmulAlgo_t* algorithm = algorithm_for(gpu, g, suggestion);
  const tl_cublas_matrix* m = g->operands;
  description d;
  const tl_cublas* lt = gpu->cublas;
  if (!algorithm) return -1;
  TL_TRY(describe(lt, &d, g));
  CALL(cublasLtMatmul, lt->handle, &d.operation, g->on_device ? g->device_alpha : &g->alpha, m[TL_CUBLAS_B].data, &d.b,
       m[TL_CUBLAS_A].data, &d.a, g->on_device ? g->device_beta : &g->beta, m[TL_CUBLAS_C].data, &d.c,
       m[TL_CUBLAS_D].data, &d.d, algorithm, lt->workspace, WORKSPACE_BYTES, gpu->launch_stream);
  return 0;
}

#endif
