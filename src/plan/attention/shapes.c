// Attention's kernels, as the planner knows them.
#include "plan/attention/parts.h"

#define HOPPER(way, file, dtype, name, sums, width, value_width, step)                                                 \
  {"attention/hopper/" #way "_" #file,                                                                                 \
   #name,                                                                                                              \
   "#include \"kernels/attention/hopper/" #way ".cuh\"\nTL_HOPPER_ATTENTION(" #dtype ", " #name ", " #sums ", " #width \
   ", " #value_width ", " #step ")",                                                                                   \
   1 << (sums),                                                                                                        \
   {width, value_width},                                                                                               \
   TL_ATTENTION_ROWS,                                                                                                  \
   step,                                                                                                               \
   TL_ATTENTION_THREADS,                                                                                               \
   TL_ATTENTION_SHARED_BYTES},
#define FORWARD_BF16(...) HOPPER(forward, bf16, TL_BF16, __VA_ARGS__)
#define FORWARD_F16(...) HOPPER(forward, f16, TL_F16, __VA_ARGS__)
#define BACKWARD_BF16(...) HOPPER(backward, bf16, TL_BF16, __VA_ARGS__)
#define BACKWARD_F16(...) HOPPER(backward, f16, TL_F16, __VA_ARGS__)

static const tl_attention_kernel HOPPER_BF16[] = {TL_HOPPER_FORWARD_TABLE(FORWARD_BF16)
                                                      TL_HOPPER_BACKWARD_TABLE(BACKWARD_BF16){0}};
static const tl_attention_kernel HOPPER_F16[] = {TL_HOPPER_FORWARD_TABLE(FORWARD_F16)
                                                     TL_HOPPER_BACKWARD_TABLE(BACKWARD_F16){0}};

// Shared memory holds a tile of each operand in 16 bits. The kernels for f32 read their operands where they lie.
#define PORTABLE(name, backward, f32, width, step, strips)                                                        \
  {"attention/portable/kernels",                                                                                  \
   #name,                                                                                                         \
   "#include \"kernels/attention/portable/attention.cuh\"\nTL_PORTABLE_ATTENTION(" #name ", " #backward ", " #f32 \
   ", " #width ", " #step ", " #strips ")",                                                                       \
   (backward) ? 1 << TL_SUMS_DQ | 1 << TL_SUMS_DK | 1 << TL_SUMS_DV : 1 << TL_SUMS_OUT,                           \
   {width, width},                                                                                                \
   64 * (strips),                                                                                                 \
   step,                                                                                                          \
   TL_PORTABLE_ATTENTION_THREADS,                                                                                 \
   (f32) ? 0 : 2 * (width) * ((1 + (backward)) * 64 * (strips) + 2 * (step))},

static const tl_attention_kernel PORTABLE_16[] = {TL_PORTABLE_ATTENTION_TABLE(PORTABLE){0}};
static const tl_attention_kernel PORTABLE_F32[] = {TL_PORTABLE_F32_ATTENTION_TABLE(PORTABLE){0}};

const tl_attention_kernel* tl_attention_kernel_for(tl_backend backend, tl_dtype dtype, tl_sums sums,
                                                   const int32_t widths[2]) {
  const tl_attention_kernel* kernel = dtype == TL_F32          ? PORTABLE_F32
                                      : backend == TL_PORTABLE ? PORTABLE_16
                                      : dtype == TL_F16        ? HOPPER_F16
                                                               : HOPPER_BF16;
  for (; kernel->name; kernel++) {
    if (kernel->sums >> sums & 1 && widths[0] <= kernel->widths[0] && widths[1] <= kernel->widths[1]) return kernel;
  }
  return NULL;
}
