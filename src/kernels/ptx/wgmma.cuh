// Hopper's asynchronous tensor core product, which a warpgroup of four warps issues together. Needs sm_90a.
#pragma once

#include "kernels/ptx/common.cuh"
#include "kernels/ptx/wgmma_widths.cuh"

// Describes a swizzled tile in shared memory. In a K-major tile a line is 64 values of k. An MN-major tile is panels,
// of 64 lines unless told, in which a line is 64 rows or columns at one k. Adding bytes / 16 to a descriptor moves its
// start.
TL_DEVICE uint64_t wgmma_descriptor(uint32_t tile, uint64_t panel_bytes = 8192) {
  constexpr uint64_t kEightLinesBytes = 1024, kSwizzle128 = 1;
  return (tile & 0x3FFFF) >> 4 | panel_bytes >> 4 << 16 | kEightLinesBytes >> 4 << 32 | kSwizzle128 << 62;
}

// The same addition without a carry, which never arises.
TL_DEVICE uint64_t moved_descriptor(uint64_t descriptor, uint32_t units) {
  asm("{.reg .b32 low, high; mov.b64 {low, high}, %0; add.u32 low, low, %1; mov.b64 %0, {low, high};}"
      : "+l"(descriptor)
      : "r"(units));
  return descriptor;
}

// Opens a batch of wgmmas.
TL_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes it.
TL_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the newest `Pending` batches.
template <int Pending>
TL_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of an accumulator across this point.
TL_DEVICE void pin_register(float& x) { asm volatile("" : "+f"(x)::"memory"); }
TL_DEVICE void pin_registers(uint4& x) { asm volatile("" : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w)::"memory"); }

// Tells the compiler that an accumulator holds something, without the cost of setting it.
TL_DEVICE void claim_register(float& x) { asm volatile("" : "=f"(x)); }

// A warpgroup gives registers back to the block's pool, or takes them from it.
template <int Registers>
TL_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
TL_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// clang-format off
#define TL_WGMMA_OF(types, n, of_a, of_b, a_turned, b_turned, flag, ...)                                      \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %" #flag ", 0;\n"                                          \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." types " " TL_ACCUMULATOR_NAMES(n)             \
               ", %" #of_a ", %" #of_b ", adds, 1, 1, %" #a_turned ", %" #b_turned ";}"                        \
               : TL_ACCUMULATOR_OPERANDS(n) : "l"(a), "l"(b), "n"(int(AMnMajor)), "n"(int(BMnMajor)), "r"(adds))
#define TL_WGMMA_TF32(n, of_a, of_b, flag, ...)                                                                \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %" #flag ", 0;\n"                                          \
               "wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 " TL_ACCUMULATOR_NAMES(n)              \
               ", %" #of_a ", %" #of_b ", adds, 1, 1;}" : TL_ACCUMULATOR_OPERANDS(n) : "l"(a), "l"(b), "r"(adds))
#define TL_WGMMA(n, ...)                                                                \
  if constexpr (N == n && Dtype == TL_BF16) TL_WGMMA_OF("bf16.bf16", n, __VA_ARGS__);   \
  if constexpr (N == n && Dtype == TL_F16) TL_WGMMA_OF("f16.f16", n, __VA_ARGS__);      \
  if constexpr (N == n && Dtype == TL_F32) TL_WGMMA_TF32(n, __VA_ARGS__);
#define TL_WGMMA_HELD_OF(shape_and_types, last, n, a0, a1, a2, a3, of_b, flag)                                 \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %" #flag ", 0;\n"                                          \
               "wgmma.mma_async.sync.aligned.m64n" #n shape_and_types " " TL_ACCUMULATOR_NAMES(n)              \
               ", {%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #of_b ", adds, 1, 1" last ";}"                  \
               : TL_ACCUMULATOR_OPERANDS(n) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"(adds))
#define TL_WGMMA_HELD_TF32(n, ...) if constexpr (N == n) TL_WGMMA_HELD_OF("k8.f32.tf32.tf32", "", n, __VA_ARGS__);
#define TL_WGMMA_HELD_AS(dtype, types, n, ...)                                                                 \
  if constexpr (N == n && Dtype == dtype && !BMnMajor) TL_WGMMA_HELD_OF("k16.f32." types, ", 0", n, __VA_ARGS__); \
  if constexpr (N == n && Dtype == dtype && BMnMajor) TL_WGMMA_HELD_OF("k16.f32." types, ", 1", n, __VA_ARGS__);
#define TL_WGMMA_HELD(...) TL_WGMMA_HELD_AS(TL_BF16, "bf16.bf16", __VA_ARGS__) TL_WGMMA_HELD_AS(TL_F16, "f16.f16", __VA_ARGS__)
#define TL_WGMMA_FP8_AS(of_a, of_b, types, n, a_at, b_at, flag, ...)                                           \
  if constexpr (N == n && A == of_a && B == of_b)                                                              \
    asm volatile("{.reg .pred adds; setp.ne.b32 adds, %" #flag ", 0;\n"                                        \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k32.f32." types " " TL_ACCUMULATOR_NAMES(n)           \
                 ", %" #a_at ", %" #b_at ", adds, 1, 1;}" : TL_ACCUMULATOR_OPERANDS(n) : "l"(a), "l"(b), "r"(adds));
#define TL_WGMMA_FP8(...)                                                                                      \
  TL_WGMMA_FP8_AS(TL_E4M3, TL_E4M3, "e4m3.e4m3", __VA_ARGS__) TL_WGMMA_FP8_AS(TL_E4M3, TL_E5M2, "e4m3.e5m2", __VA_ARGS__) \
  TL_WGMMA_FP8_AS(TL_E5M2, TL_E4M3, "e5m2.e4m3", __VA_ARGS__) TL_WGMMA_FP8_AS(TL_E5M2, TL_E5M2, "e5m2.e5m2", __VA_ARGS__)
// clang-format on

// d = a (64 × 16) · b (16 × N), plus d unless `adds` is 0. Warp w of the group holds rows 16 w to 16 w + 15, in the
// first N / 2 floats of d. f32 is read as TF32, 8 deep, and only K-major.
template <int N, int Dtype, bool AMnMajor, bool BMnMajor>
TL_DEVICE void wgmma(float* d, uint64_t a, uint64_t b, int adds) {
  static_assert(N < 0 TL_EACH_WGMMA_WIDTH(TL_OR_IS_WIDTH), "wgmma's widths are 8 to 256, in steps of 8");
  TL_EACH_WGMMA_WIDTH(TL_WGMMA)
}

// The same with a warp's rows of `a` in registers, as mma takes them. Those must not change until the wgmma has been
// waited for.
template <int N, int Dtype, bool BMnMajor>
TL_DEVICE void wgmma_held(float* d, uint4 a, uint64_t b, int adds) {
  static_assert(N < 0 TL_EACH_32ND_WGMMA_WIDTH(TL_OR_IS_WIDTH), "this form is written out for widths in steps of 32");
  TL_EACH_32ND_WGMMA_WIDTH(TL_WGMMA_HELD)
}

template <int N>
TL_DEVICE void wgmma_held_tf32(float* d, uint4 a, uint64_t b, int adds) {
  static_assert(N < 0 TL_EACH_WGMMA_WIDTH(TL_OR_IS_WIDTH), "wgmma's widths are 8 to 256, in steps of 8");
  TL_EACH_WGMMA_WIDTH(TL_WGMMA_HELD_TF32)
}

// The same as wgmma for FP8, which is 32 deep and only K-major. Its sums keep 14 bits.
template <int N, int A, int B>
TL_DEVICE void wgmma_fp8(float* d, uint64_t a, uint64_t b, int adds) {
  static_assert(N < 0 TL_EACH_WGMMA_WIDTH(TL_OR_IS_WIDTH), "wgmma's widths are 8 to 256, in steps of 8");
  TL_EACH_WGMMA_WIDTH(TL_WGMMA_FP8)
}
