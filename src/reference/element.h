// Reading and writing one element of any dtype as a double. The narrow formats are converted in software, so the host
// and the device give the same bits.
#pragma once

#include "core/types.h"

enum { TL_BF16_FRACTION_BITS = 7, TL_F16_FRACTION_BITS = 10 };

typedef union {
  double value;
  uint64_t bits;
} tl_f64_bits;

typedef union {
  float value;
  uint32_t bits;
} tl_f32_bits;

TL_SHARED double tl_widen_bf16(uint16_t bits) {
  tl_f32_bits wide;
  wide.bits = (uint32_t)bits << 16;
  return wide.value;
}

// Puts the fields in a double's places; the multiplication corrects the bias, for subnormals too.
TL_SHARED double tl_widen_f16(uint16_t bits) {
  tl_f64_bits wide;
  wide.bits = (uint64_t)(bits & 0x8000) << 48 | (uint64_t)(bits & 0x7fff) << 42;
  if ((bits & 0x7c00) == 0x7c00) wide.bits |= 0x7ffULL << 52;
  return wide.value * 0x1p1008;
}

// E5M2 is the upper half of an f16. E4M3 has no infinity, and only its last code is NaN.
TL_SHARED double tl_widen_fp8(uint8_t bits, tl_dtype dtype) {
  if (dtype == TL_E5M2) return tl_widen_f16((uint16_t)(bits << 8));
  return tl_widen_f16((bits & 0x7f) == 0x7f ? 0x7fff : (uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7)) * 256;
}

// The exponent and fraction fields of the float that is nearest to |value|, ties to even, with no upper limit.
TL_SHARED uint64_t tl_nearest_fields(double value, int bias, int fraction_bits) {
  tl_f64_bits wide;
  wide.value = value;
  const uint64_t magnitude = wide.bits << 1 >> 1, one = 1ULL << 52;
  const int exponent = (int)(magnitude >> 52) - 1023 + bias;
  if (exponent < -fraction_bits) return 0;
  const int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  const uint64_t significand = (magnitude & (one - 1)) | one;
  const uint64_t kept = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  // The leading one of `kept`, and any carry from the rounding, add to the exponent field.
  return ((uint64_t)(exponent < 1 ? 0 : exponent - 1) << fraction_bits) + kept;
}

// The nearest 16-bit float with this many fraction bits.
TL_SHARED uint16_t tl_narrow(double value, int fraction_bits) {
  tl_f64_bits wide;
  wide.value = value;
  const int top_exponent = 0x7fff >> fraction_bits;
  const uint64_t infinity = (uint64_t)top_exponent << fraction_bits;
  const uint64_t fields = tl_nearest_fields(value, top_exponent / 2, fraction_bits);
  return value != value ? 0x7fff : (uint16_t)((wide.bits >> 48 & 0x8000) | (fields < infinity ? fields : infinity));
}

// FP8 saturates instead, as the hardware's conversion does.
TL_SHARED uint8_t tl_narrow_fp8(double value, tl_dtype dtype) {
  tl_f64_bits wide;
  wide.value = value;
  const uint64_t largest = dtype == TL_E4M3 ? 0x7e : 0x7b;
  const uint64_t fields = dtype == TL_E4M3 ? tl_nearest_fields(value, 7, 3) : tl_nearest_fields(value, 15, 2);
  return value != value ? 0x7f : (uint8_t)((wide.bits >> 56 & 0x80) | (fields < largest ? fields : largest));
}

// Truncates towards zero and saturates at -largest - 1 and `largest`. NaN gives 0.
TL_SHARED int64_t tl_truncate(double value, int64_t largest) {
  if (value >= (double)largest) return largest;
  if (value > (double)(-largest - 1)) return (int64_t)value;
  return value < 0 ? -largest - 1 : 0;
}

TL_SHARED double tl_get(const void* data, tl_dtype dtype, int64_t index) {
  switch (dtype) {
    case TL_BF16: return tl_widen_bf16(((const uint16_t*)data)[index]);
    case TL_F16: return tl_widen_f16(((const uint16_t*)data)[index]);
    case TL_F32: return ((const float*)data)[index];
    case TL_F64: return ((const double*)data)[index];
    case TL_I32: return ((const int32_t*)data)[index];
    case TL_I64: return (double)((const int64_t*)data)[index];
    case TL_E4M3:
    case TL_E5M2: return tl_widen_fp8(((const uint8_t*)data)[index], dtype);
    default: return ((const tl_expected*)data)[index].value;
  }
}

// Rounds once to the dtype. Only TL_EXPECTED keeps `slack`.
TL_SHARED void tl_put(void* data, tl_dtype dtype, int64_t index, double value, double slack) {
  switch (dtype) {
    case TL_BF16: ((uint16_t*)data)[index] = tl_narrow(value, TL_BF16_FRACTION_BITS); break;
    case TL_F16: ((uint16_t*)data)[index] = tl_narrow(value, TL_F16_FRACTION_BITS); break;
    case TL_F32: ((float*)data)[index] = (float)value; break;
    case TL_F64: ((double*)data)[index] = value; break;
    case TL_I32: ((int32_t*)data)[index] = (int32_t)tl_truncate(value, 0x7fffffff); break;
    case TL_I64: ((int64_t*)data)[index] = tl_truncate(value, 0x7fffffffffffffff); break;
    case TL_E4M3:
    case TL_E5M2: ((uint8_t*)data)[index] = tl_narrow_fp8(value, dtype); break;
    default: ((tl_expected*)data)[index].value = value; ((tl_expected*)data)[index].slack = slack;
  }
}
