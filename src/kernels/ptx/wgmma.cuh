// Hopper's asynchronous tensor core product, which a warpgroup of four warps issues together. Needs sm_90a.
#pragma once

#include "kernels/ptx/common.cuh"

// Describes a swizzled tile in shared memory. In a K-major tile a line is 64 values of k. An MN-major tile is panels
// of 64 lines, in which a line is 64 rows or columns at one k. Adding bytes / 16 to a descriptor moves its start.
TL_DEVICE uint64_t wgmma_descriptor(uint32_t tile) {
  constexpr uint64_t kPanelBytes = 8192, kEightLinesBytes = 1024, kSwizzle128 = 1;
  return (tile & 0x3FFFF) >> 4 | kPanelBytes >> 4 << 16 | kEightLinesBytes >> 4 << 32 | kSwizzle128 << 62;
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

// Inline PTX wants every accumulator spelled out, once as a name and once as an operand.
// clang-format off
#define TL_NAMES_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TL_NAMES_128 TL_NAMES_64 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TL_NAMES_192 TL_NAMES_128 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define TL_NAMES_256 TL_NAMES_192 ", " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define TL_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define TL_32(i) TL_4(i), TL_4(i + 4), TL_4(i + 8), TL_4(i + 12), TL_4(i + 16), TL_4(i + 20), TL_4(i + 24), TL_4(i + 28)
#define TL_WGMMA_OF(types, n, inputs, flag, ...)                                                        \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, " flag ", 0;\n"                                      \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." types " {" TL_NAMES_##n "}, " inputs ";}" \
               : __VA_ARGS__ : "l"(a), "l"(b), "n"(int(AMnMajor)), "n"(int(BMnMajor)), "r"(adds))
#define TL_WGMMA(n, inputs, flag, ...)                                                          \
  if constexpr (N == n && Dtype == TL_BF16) TL_WGMMA_OF("bf16.bf16", n, inputs, flag, __VA_ARGS__);   \
  if constexpr (N == n && Dtype == TL_F16) TL_WGMMA_OF("f16.f16", n, inputs, flag, __VA_ARGS__)
// clang-format on

// d = a (64 × 16) · b (16 × N), plus d unless `adds` is 0. Warp w of the group holds rows 16 w to 16 w + 15.
template <int N, int Dtype, bool AMnMajor, bool BMnMajor>
TL_DEVICE void wgmma(float (&d)[N / 2], uint64_t a, uint64_t b, int adds) {
  static_assert(N % 64 == 0 && N <= 256, "wgmma is wrapped for widths 64, 128, 192 and 256");
  TL_WGMMA(64, "%32, %33, adds, 1, 1, %34, %35", "%36", TL_32(0));
  TL_WGMMA(128, "%64, %65, adds, 1, 1, %66, %67", "%68", TL_32(0), TL_32(32));
  TL_WGMMA(192, "%96, %97, adds, 1, 1, %98, %99", "%100", TL_32(0), TL_32(32), TL_32(64));
  TL_WGMMA(256, "%128, %129, adds, 1, 1, %130, %131", "%132", TL_32(0), TL_32(32), TL_32(64), TL_32(96));
}
