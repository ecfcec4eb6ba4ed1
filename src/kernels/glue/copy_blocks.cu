// Copies between a sparse tensor's values and a dense tensor: 16 bytes a thread where both allow it, else an element.
#include "kernels/glue/thread.cuh"
#include "reference/copy_blocks.h"

TL_GLUE_KERNEL copy_block_elements(const __grid_constant__ tl_copy_blocks_problem problem) {
  if (thread_number() < problem.count) tl_copy_block_element(&problem, thread_number());
}

TL_GLUE_KERNEL copy_block_chunks(const __grid_constant__ tl_copy_blocks_problem problem) {
  const int bytes = tl_dtype_size(problem.values.dtype);
  const int64_t index = thread_number() * (TL_COPY_CHUNK / bytes);
  if (index >= problem.count) return;
  const tl_offsets at = tl_block_offsets(&problem, index);
  char* to = static_cast<char*>(problem.to_dense ? problem.dense.data : problem.values.data);
  const char* from = static_cast<const char*>(problem.to_dense ? problem.values.data : problem.dense.data);
  *reinterpret_cast<uint4*>(to + at.of[0] * bytes) = *reinterpret_cast<const uint4*>(from + at.of[1] * bytes);
}
