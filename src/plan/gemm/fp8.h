// What is particular to planning an FP8 product.
#pragma once

#include "plan/gemm/config.h"
#include "plan/gemm/problem.h"

// How an operand's scales differ: bits for along K, from line to line, and from one run of 128 lines to the next.
enum { TL_SCALED_ALONG_K = 1, TL_SCALED_BY_LINE = 2, TL_SCALED_BY_RUN = 4 };

int tl_scaling_of(const tl_problem* p, int operand);

// With a row for each of the operand's lines, and a column for each stage.
tl_scales tl_scales_by_lines(const tl_problem* p, int operand);

// The main loop of the Hopper kernels for such operands, in the order that they take them.
int tl_fp8_form(const int8_t scalings[2], const bool is_e5m2[2], bool fast);

// That of a config; and the rule that it breaks, or NULL.
int tl_fp8_form_of(const tl_gemm_traits* t, const tl_gemm_config* c);
const char* tl_broken_fp8_rule(const tl_gemm_traits* t, const tl_gemm_config* c);

// Whether the kernels can follow scales for each 128 columns in tiles of this width.
static inline bool tl_follows_runs(int tile_n) { return 256 % tile_n == 0 || tile_n == 192; }

// Makes it the product of pairs that the Hopper kernels take, and gives them its form and its scales.
int tl_adapt_fp8(tl_plan* plan, tl_problem* p, int tile_n, tl_hopper_params* hopper);

// Whether the kernel can run the chain's quantize step itself.
bool tl_quantizes_in_kernel(const tl_gemm_traits* t, const tl_gemm_config* c, int splits);
