// Random numbers with the same bits on the host and the device. Philox4x32-10 (Salmon et al., 2011) turns an element's
// position into random bits. libm and CUDA round log and cos differently, so those are polynomials here, made only of
// operations that IEEE 754 fixes; every multiply-add is spelt fmaf, which leaves a compiler nothing to contract.
#pragma once

#include "abi/glue.h"
#include "reference/element.h"

enum { TL_DRAW_GROUP = 4 };  // elements for each Philox block

typedef struct {
  tl_draw draw;
  void* data;
  tl_dtype dtype;
  int64_t count;
} tl_draw_problem;

typedef struct {
  uint32_t words[TL_DRAW_GROUP];
} tl_random_bits;

TL_SHARED tl_random_bits tl_philox(uint64_t seed, uint64_t stream, uint64_t counter) {
  uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32);
  tl_random_bits x = {{(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)stream, (uint32_t)(stream >> 32)}};
  for (int round = 0; round < 10; round++) {
    const uint64_t p = (uint64_t)0xD2511F53U * x.words[0], q = (uint64_t)0xCD9E8D57U * x.words[2];
    x.words[0] = (uint32_t)(q >> 32) ^ x.words[1] ^ key0;
    x.words[1] = (uint32_t)q;
    x.words[2] = (uint32_t)(p >> 32) ^ x.words[3] ^ key1;
    x.words[3] = (uint32_t)p;
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return x;
}

TL_SHARED float tl_fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

// With x = m 2^e and m within a factor of sqrt(2) of 1, log m = 2 atanh((m - 1) / (m + 1)).
TL_SHARED float tl_random_log(float x) {
  tl_f32_bits m;
  m.value = x;
  const int32_t exponent = ((int32_t)m.bits - 0x3f3504f3) >> 23;
  m.bits -= (uint32_t)exponent << 23;
  const float s = (m.value - 1) / (m.value + 1), s2 = s * s;
  const float series = tl_fmaf(tl_fmaf(tl_fmaf(2.0F / 7, s2, 2.0F / 5), s2, 2.0F / 3), s2, 2);
  return tl_fmaf((float)exponent, 0.69314718F, s * series);
}

// Box-Muller. The top two bits of `angle_bits` choose a quarter of the circle, and the rest an angle within it.
TL_SHARED void tl_normal_pair(uint32_t radius_bits, uint32_t angle_bits, double* pair) {
  const float radius = __builtin_sqrtf(-2 * tl_random_log(tl_fmaf((float)radius_bits, 0x1p-32F, 0x1p-33F)));
  const float a = (float)(int32_t)(angle_bits << 2) * (0.78539816F * 0x1p-31F), a2 = a * a;
  const float sine = a * tl_fmaf(tl_fmaf(tl_fmaf(-1.0F / 5040, a2, 1.0F / 120), a2, -1.0F / 6), a2, 1);
  const float cosine =
      tl_fmaf(tl_fmaf(tl_fmaf(tl_fmaf(1.0F / 40320, a2, -1.0F / 720), a2, 1.0F / 24), a2, -0.5F), a2, 1);
  const float length = angle_bits >> 31 ? -radius : radius;
  const bool turned = angle_bits >> 30 & 1;
  pair[0] = length * (turned ? -sine : cosine);
  pair[1] = length * (turned ? cosine : sine);
}

// Scales 64 random bits to the range, which holds at most 2^32 integers, so the bias is below 2^-32.
TL_SHARED double tl_random_integer(const tl_draw* draw, uint32_t high_bits, uint32_t low_bits) {
  const uint64_t range = (uint64_t)(draw->high - draw->low) + 1;
  return draw->low + (double)((high_bits * range + (low_bits * range >> 32)) >> 32);
}

TL_SHARED void tl_draw_values(const tl_draw* draw, uint64_t group, double* values) {
  const tl_random_bits bits = tl_philox(draw->seed, draw->stream, group);
  if (draw->distribution == TL_DRAW_NORMAL) {
    tl_normal_pair(bits.words[0], bits.words[1], values);
    tl_normal_pair(bits.words[2], bits.words[3], values + 2);
  } else if (draw->distribution == TL_DRAW_UNIFORM) {
    for (int i = 0; i < TL_DRAW_GROUP; i++) {
      const double value = bits.words[i] * 0x1p-32;
      values[i] = value < draw->high ? value : draw->high;
    }
  } else if (draw->distribution == TL_DRAW_COUNT) {
    for (int i = 0; i < TL_DRAW_GROUP; i++) values[i] = (double)(group * TL_DRAW_GROUP + i);
  } else {
    const tl_random_bits more = tl_philox(draw->seed, draw->stream, ~group);
    for (int i = 0; i < TL_DRAW_GROUP; i++) values[i] = tl_random_integer(draw, bits.words[i], more.words[i]);
  }
}

TL_SHARED void tl_draw_group(const tl_draw_problem* problem, int64_t group) {
  double values[TL_DRAW_GROUP];
  tl_draw_values(&problem->draw, (uint64_t)group, values);
  for (int i = 0; i < TL_DRAW_GROUP; i++) {
    const int64_t index = group * TL_DRAW_GROUP + i;
    if (index < problem->count) tl_put(problem->data, problem->dtype, index, values[i] * problem->draw.scale, 0);
  }
}
