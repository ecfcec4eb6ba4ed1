// An FP8 product on the CPU. It takes a tile at a time, so that factors are widened once for many elements.
#include "reference/fp8_product.h"

#include "reference/host.h"

static void multiply_tile(const tl_reference_product* p, tl_place corner) {
  const int rows = (int)fmin(TL_FP8_TILE, tl_end_row(&p->running) - corner.row);
  const int cols = (int)fmin(TL_FP8_TILE, p->running.n - corner.col);
  tl_fp8_factor left[TL_FP8_TILE][TL_FP8_GROUP], right[TL_FP8_TILE][TL_FP8_GROUP];
  tl_fp8_dot dots[TL_FP8_TILE * TL_FP8_TILE] = {0};
#define PLACE(i, j) ((tl_place){corner.outer, corner.inner, corner.row + (i), corner.col + (j)})
  for (int32_t first = 0; first < p->k; first += TL_FP8_GROUP) {
    for (int i = 0; i < TL_FP8_TILE * TL_FP8_GROUP; i++) {
      const int line = i / TL_FP8_GROUP, t = i % TL_FP8_GROUP;
      left[line][t] = tl_left_fp8(p, PLACE(line, 0), first + t),
      right[line][t] = tl_right_fp8(p, PLACE(0, line), first + t);
    }
    for (int i = 0; i < rows * cols; i++) {
      tl_add_group(&dots[i], left[i / cols], right[i % cols], p->fast);
      if (tl_ends_block(p, first)) tl_end_block(&dots[i], p, PLACE(i / cols, i % cols), first);
    }
  }
  for (int i = 0; i < rows * cols; i++)
    *tl_running_at(&p->running, PLACE(i / cols, i % cols)) = tl_fp8_result(p, &dots[i]);
}

void tl_fp8_product_on_cpu(const void* params) {
  const tl_reference_product* p = params;
  const tl_running* r = &p->running;
  for (int64_t batch = 0; batch < (int64_t)r->outer * r->inner; batch++) {
    for (int32_t row = tl_first_row(r); row < tl_end_row(r); row += TL_FP8_TILE) {
      for (int32_t col = 0; col < r->n; col += TL_FP8_TILE) {
        multiply_tile(p, (tl_place){(int32_t)(batch / r->inner), (int32_t)(batch % r->inner), row, col});
      }
    }
  }
}
