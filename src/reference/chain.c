// One step of a chain on the CPU: a pass over the running matrix.
#include "reference/chain.h"

#include "reference/fold.h"
#include "reference/host.h"

void tl_step_on_cpu(const void* params) {
  const tl_reference_chain* c = params;
  const tl_running* r = &c->running;
  const int kind = c->chain.steps[c->step].kind;
  for (int64_t line = 0; kind == TL_STEP_REDUCE && line < tl_line_count(c); line++) tl_reduce_line(c, line);
  for (int64_t batch = 0; kind != TL_STEP_REDUCE && batch < (int64_t)r->outer * r->inner; batch++) {
    for (tl_place at = {(int32_t)(batch / r->inner), (int32_t)(batch % r->inner), tl_first_row(r), 0};
         at.row < tl_end_row(r); at.row++) {
      for (at.col = 0; at.col < r->n; at.col++) tl_step_element(c, at, kind == TL_STEP_MAP);
    }
  }
}
