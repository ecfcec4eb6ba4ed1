// The references of the routing ops and of rope, a thread to an element. They are also the kernels for what the others
// do not take: f64, a change of dtype, and rows that are not contiguous.
#include "reference/routing.h"

#include "kernels/glue/thread.cuh"
#include "reference/rope.h"

TL_GLUE_KERNEL sort_by_ranks(const __grid_constant__ tl_sort_pass pass) {
  if (thread_number() < pass.positions.count) tl_sort_element(&pass, thread_number());
}

TL_GLUE_KERNEL topk_f64(const __grid_constant__ tl_topk_problem problem) {
  if (thread_number() < problem.rows.count * problem.rows.columns) tl_topk_element(&problem, thread_number());
}

TL_GLUE_KERNEL move_rows_f64(const __grid_constant__ tl_move_problem problem) {
  if (thread_number() < problem.listed.count * problem.row.count) tl_move_rows_element(&problem, thread_number());
}

TL_GLUE_KERNEL rope_f64(const __grid_constant__ tl_rope_problem problem) {
  if (thread_number() < problem.rows.count * tl_rope_units(&problem)) tl_rope_element(&problem, thread_number());
}
