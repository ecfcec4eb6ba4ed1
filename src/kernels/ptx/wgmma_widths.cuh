// Inline PTX wants every accumulator spelled out, once as a name and once as an operand, for each of wgmma's widths.
#pragma once

// clang-format off
// F takes the numbers of each four accumulators after the first.
#define TL_UP_TO_8(F)
#define TL_UP_TO_16(F) TL_UP_TO_8(F) F(4, 5, 6, 7)
#define TL_UP_TO_24(F) TL_UP_TO_16(F) F(8, 9, 10, 11)
#define TL_UP_TO_32(F) TL_UP_TO_24(F) F(12, 13, 14, 15)
#define TL_UP_TO_40(F) TL_UP_TO_32(F) F(16, 17, 18, 19)
#define TL_UP_TO_48(F) TL_UP_TO_40(F) F(20, 21, 22, 23)
#define TL_UP_TO_56(F) TL_UP_TO_48(F) F(24, 25, 26, 27)
#define TL_UP_TO_64(F) TL_UP_TO_56(F) F(28, 29, 30, 31)
#define TL_UP_TO_72(F) TL_UP_TO_64(F) F(32, 33, 34, 35)
#define TL_UP_TO_80(F) TL_UP_TO_72(F) F(36, 37, 38, 39)
#define TL_UP_TO_88(F) TL_UP_TO_80(F) F(40, 41, 42, 43)
#define TL_UP_TO_96(F) TL_UP_TO_88(F) F(44, 45, 46, 47)
#define TL_UP_TO_104(F) TL_UP_TO_96(F) F(48, 49, 50, 51)
#define TL_UP_TO_112(F) TL_UP_TO_104(F) F(52, 53, 54, 55)
#define TL_UP_TO_120(F) TL_UP_TO_112(F) F(56, 57, 58, 59)
#define TL_UP_TO_128(F) TL_UP_TO_120(F) F(60, 61, 62, 63)
#define TL_UP_TO_136(F) TL_UP_TO_128(F) F(64, 65, 66, 67)
#define TL_UP_TO_144(F) TL_UP_TO_136(F) F(68, 69, 70, 71)
#define TL_UP_TO_152(F) TL_UP_TO_144(F) F(72, 73, 74, 75)
#define TL_UP_TO_160(F) TL_UP_TO_152(F) F(76, 77, 78, 79)
#define TL_UP_TO_168(F) TL_UP_TO_160(F) F(80, 81, 82, 83)
#define TL_UP_TO_176(F) TL_UP_TO_168(F) F(84, 85, 86, 87)
#define TL_UP_TO_184(F) TL_UP_TO_176(F) F(88, 89, 90, 91)
#define TL_UP_TO_192(F) TL_UP_TO_184(F) F(92, 93, 94, 95)
#define TL_UP_TO_200(F) TL_UP_TO_192(F) F(96, 97, 98, 99)
#define TL_UP_TO_208(F) TL_UP_TO_200(F) F(100, 101, 102, 103)
#define TL_UP_TO_216(F) TL_UP_TO_208(F) F(104, 105, 106, 107)
#define TL_UP_TO_224(F) TL_UP_TO_216(F) F(108, 109, 110, 111)
#define TL_UP_TO_232(F) TL_UP_TO_224(F) F(112, 113, 114, 115)
#define TL_UP_TO_240(F) TL_UP_TO_232(F) F(116, 117, 118, 119)
#define TL_UP_TO_248(F) TL_UP_TO_240(F) F(120, 121, 122, 123)
#define TL_UP_TO_256(F) TL_UP_TO_248(F) F(124, 125, 126, 127)

// X takes a width, and the numbers of the six operands that follow its accumulators. A build for one product lists its
// own width alone, since the compiler takes 0.15 s to read the others.
#ifndef TL_EACH_WGMMA_WIDTH
#define TL_EACH_32ND_WGMMA_WIDTH(X) \
  X(32, 16, 17, 18, 19, 20, 21) X(64, 32, 33, 34, 35, 36, 37) X(96, 48, 49, 50, 51, 52, 53) \
  X(128, 64, 65, 66, 67, 68, 69) X(160, 80, 81, 82, 83, 84, 85) X(192, 96, 97, 98, 99, 100, 101) \
  X(224, 112, 113, 114, 115, 116, 117) X(256, 128, 129, 130, 131, 132, 133)
#define TL_EACH_WGMMA_WIDTH(X) TL_EACH_32ND_WGMMA_WIDTH(X) \
  X(8, 4, 5, 6, 7, 8, 9) X(16, 8, 9, 10, 11, 12, 13) X(24, 12, 13, 14, 15, 16, 17) \
  X(40, 20, 21, 22, 23, 24, 25) X(48, 24, 25, 26, 27, 28, 29) X(56, 28, 29, 30, 31, 32, 33) \
  X(72, 36, 37, 38, 39, 40, 41) X(80, 40, 41, 42, 43, 44, 45) X(88, 44, 45, 46, 47, 48, 49) \
  X(104, 52, 53, 54, 55, 56, 57) X(112, 56, 57, 58, 59, 60, 61) X(120, 60, 61, 62, 63, 64, 65) \
  X(136, 68, 69, 70, 71, 72, 73) X(144, 72, 73, 74, 75, 76, 77) X(152, 76, 77, 78, 79, 80, 81) \
  X(168, 84, 85, 86, 87, 88, 89) X(176, 88, 89, 90, 91, 92, 93) X(184, 92, 93, 94, 95, 96, 97) \
  X(200, 100, 101, 102, 103, 104, 105) X(208, 104, 105, 106, 107, 108, 109) X(216, 108, 109, 110, 111, 112, 113) \
  X(232, 116, 117, 118, 119, 120, 121) X(240, 120, 121, 122, 123, 124, 125) X(248, 124, 125, 126, 127, 128, 129)
#else
#define TL_EACH_32ND_WGMMA_WIDTH(X)
#endif
// clang-format on

#define TL_OR_IS_WIDTH(n, ...) || N == n

#define TL_FOUR_NAMES(i, j, k, l) ", %" #i ", %" #j ", %" #k ", %" #l
#define TL_FOUR_OPERANDS(i, j, k, l) , "+f"(d[i]), "+f"(d[j]), "+f"(d[k]), "+f"(d[l])

// The accumulators are `d`.
#define TL_ACCUMULATOR_NAMES(n) "{%0, %1, %2, %3" TL_UP_TO_##n(TL_FOUR_NAMES) "}"
#define TL_ACCUMULATOR_OPERANDS(n) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])TL_UP_TO_##n(TL_FOUR_OPERANDS)
