// Loads and stores in global memory, of elements whose dtype is known only at run time: TL_BF16, TL_F16 or TL_F32.
#pragma once

#include "kernels/ptx/math.cuh"

TL_DEVICE int size_shift(int dtype) { return dtype == TL_F32 ? 2 : 1; }

// Predicated, not branching, so that several loads can be in flight.
TL_DEVICE uint32_t load_bits(const void* address, int dtype, bool wanted = true, uint32_t otherwise = 0) {
  uint32_t bits = otherwise;
  asm volatile(
      "{.reg .pred wide, narrow; setp.eq.s32 wide, %2, 4; setp.eq.s32 narrow, %2, 2;\n"
      "@wide ld.global.b32 %0, [%1]; @narrow ld.global.u16 %0, [%1];}"
      : "+r"(bits)
      : "l"(address), "r"(wanted ? 1 << size_shift(dtype) : 0));
  return bits;
}

TL_DEVICE float load_float(const void* address, int dtype) { return decode(load_bits(address, dtype), dtype); }

TL_DEVICE void store_bits(void* address, uint32_t bits, int dtype, bool wanted) {
  asm volatile(
      "{.reg .pred wide, narrow; setp.eq.s32 wide, %2, 4; setp.eq.s32 narrow, %2, 2;\n"
      "@wide st.global.b32 [%1], %0; @narrow st.global.u16 [%1], %0;}"
      :
      : "r"(bits), "l"(address), "r"(wanted ? 1 << size_shift(dtype) : 0)
      : "memory");
}

TL_DEVICE void store_unit(void* address, uint4 x) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w)
               : "memory");
}

TL_DEVICE void store_unit(void* address, uint4 x, uint64_t policy) {
  asm volatile("st.global.L2::cache_hint.v4.b32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(address), "r"(x.x), "r"(x.y),
               "r"(x.z), "r"(x.w), "l"(policy)
               : "memory");
}
