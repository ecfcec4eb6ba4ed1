// A and B as the kernels load them: lines of contiguous elements, 16-byte aligned. An operand that is not like that, or
// whose lines run the wrong way for its product, is first copied into a temporary that is.
#include <string.h>

#include "abi/gemm/planes.h"
#include "plan/gemm/backends.h"

typedef enum { EITHER_WAY, ALONG_K, ALONG_MN } direction;

// Of a matrix whose rows are the lines. It starts zeroed, since stray bytes in its padding would cost a call its
// stencil.
static tl_operand as_lines(const tl_matrix* m, int64_t lines, int64_t width, bool mn_major) {
  tl_operand o;
  memset(&o, 0, sizeof o);
  o.data = m->data, o.outer = m->outer, o.inner = m->inner, o.line = m->row;
  o.lines = (int32_t)lines, o.width = (int32_t)width, o.mn_major = mn_major, o.source = TL_SOURCE_DENSE;
  return o;
}

static bool has_lines(const tl_matrix* m, int64_t lines, int64_t width) {
  return lines == 0 || width == 0 ||
         ((m->col == 1 || width == 1) && (m->row > 0 || lines == 1) && m->row < TL_MOST_LINE_STRIDE &&
          tl_lines_aligned(m, m->row));
}

// `m` has a row for each m or n, and a column for each k.
static int describe_dense(tl_plan* plan, const tl_problem* p, tl_matrix m, int64_t size, int64_t depth, direction way,
                          tl_operand* operand) {
  const tl_matrix turned = tl_transposed(m);
  const bool along_k = way != ALONG_MN && has_lines(&m, size, depth);
  const bool along_mn = !along_k && way != ALONG_K && has_lines(&turned, depth, size);
  const bool mn_major = along_mn || (!along_k && (way == ALONG_MN || (way == EITHER_WAY && m.row == 1 && depth > 1)));
  const int64_t lines = mn_major ? depth : size, width = mn_major ? size : depth;
  if (mn_major) m = turned;
  if (!along_k && !along_mn) TL_TRY(tl_pack_matrix(plan, &m, p->outer, p->inner, lines, width));
  *operand = as_lines(&m, lines, width, mn_major);
  return 0;
}

// The blocks must follow one another without gaps.
static int describe_blocks(tl_plan* plan, const tl_problem* p, tl_operand* operand) {
  const int64_t block = p->layout->block, count = p->layout->nnz;
  const bool mn_major = p->a.row == 1;
  tl_matrix m = mn_major ? tl_transposed(p->a) : p->a;
  const bool tight = m.row == block && (count == 1 || m.inner == block * block) && has_lines(&m, block, block);
  if (count > 0 && !tight) TL_TRY(tl_pack_matrix(plan, &m, p->outer, count, block, block));
  *operand = as_lines(&m, count * block, block, mn_major);
  operand->inner = 0, operand->source = TL_SOURCE_BLOCKS;
  return 0;
}

// Replaces an f32 operand by its planes. What is broadcast over batches is cut once.
static int cut_into_planes(tl_plan* plan, const tl_problem* p, tl_operand* o) {
  const int64_t outer = o->outer ? p->outer : 1, inner = o->inner ? p->inner : 1;
  const int64_t depth = tl_divide_up(p->k, TL_STAGE_K) * TL_STAGE_K, planes = TL_PLANES * depth;
  const int64_t lines = o->mn_major ? depth : o->lines,
                units = tl_divide_up(o->mn_major ? o->width : depth, TL_PLANES_UNIT);
  const int64_t blocks = tl_divide_up(lines * units, TL_PLANES_THREADS);
  const tl_dims dims = {4, {outer, inner, o->mn_major ? planes : lines, o->mn_major ? units * TL_PLANES_UNIT : planes}};
  const tl_tensor t = tl_plan_temporary(plan, TL_BF16, dims);
  const tl_operand to = {t.data,
                         o->outer ? t.strides[0] : 0,
                         o->inner ? t.strides[1] : 0,
                         t.strides[2],
                         (int32_t)t.shape[2],
                         (int32_t)t.shape[3],
                         o->mn_major,
                         TL_SOURCE_DENSE};
  const tl_planes_params params = {*o, to, (int32_t)inner, (int32_t)lines, (int32_t)units, (int32_t)blocks};
  const tl_launch launch = {"gemm/planes", "planes", outer * inner * blocks, TL_PLANES_THREADS, .early = true};
  *o = to;
  return TL_PLAN_KERNEL(plan, launch, &params);
}

// Only whole lines can be gathered, picked by a layout in runs of under 64, or cut off at the ends of a group.
int tl_describe_operands(tl_plan* plan, const tl_problem* p, tl_backend backend, const tl_gemm_config* c,
                         tl_product* product) {
  const tl_bands* bands = p->layout ? tl_bands_of(p->layout) : NULL;
  if (p->layout && !bands) return -1;
  const bool picks_lines = backend == TL_HOPPER && bands && bands->run < TL_STAGE_K,
             grouped = p->shape == TL_SHAPE_K_GROUPS;
  const direction usual = backend == TL_HOPPER && p->tf32 ? ALONG_K : EITHER_WAY;
  const direction way_a = grouped                                      ? ALONG_MN
                          : p->gather || p->shape == TL_SHAPE_M_GROUPS ? ALONG_K
                          : tl_turns_tf32(c)                           ? EITHER_WAY
                                                                       : usual;
  const direction way_b = grouped ? ALONG_MN : !picks_lines ? usual : p->shape == TL_SHAPE_SAMPLED ? ALONG_K : ALONG_MN;
  const int64_t rows = p->gather && !p->gathers_k ? p->gathered_lines : p->m,
                depth = p->gathers_k ? p->gathered_lines : p->k;
  TL_TRY(p->layout && p->a.blocked ? describe_blocks(plan, p, &product->a)
                                   : describe_dense(plan, p, p->a, rows, depth, way_a, &product->a));
  TL_TRY(describe_dense(plan, p, tl_transposed(p->b), p->n, p->k, way_b, &product->b));
  if (p->gather) product->a.source = TL_SOURCE_GATHERED;
  if (p->layout) product->b.source = TL_SOURCE_COLUMNS;
  if (backend != TL_HOPPER || tl_math_of(product->dtype, p->tf32) != TL_MATH_F32) return 0;
  TL_TRY(cut_into_planes(plan, p, &product->a));
  return cut_into_planes(plan, p, &product->b);
}
