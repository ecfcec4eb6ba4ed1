// What nvcc takes from the C library's headers without being asked, and NVRTC lacks. Included before a user's source.
// They are constants so that a later header may define the macros without a clash.
#pragma once

constexpr float INFINITY = __builtin_bit_cast(float, 0x7F800000), NAN = __builtin_bit_cast(float, 0x7FFFFFFF);
constexpr float FLT_MAX = 0x1.fffffep127f, FLT_MIN = 0x1p-126f, FLT_EPSILON = 0x1p-23f;
constexpr int INT_MAX = 0x7FFFFFFF, INT_MIN = -INT_MAX - 1;
