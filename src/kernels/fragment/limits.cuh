// What NVRTC has no header for.
#pragma once

constexpr float kInfinity = __builtin_bit_cast(float, 0x7F800000);
