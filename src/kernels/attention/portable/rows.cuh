// Where the rows of a task's operands are. One that does not exist is null.
#pragma once

#include "kernels/attention/strip.cuh"

template <class Element>
TL_DEVICE const Element* own_row(const tl_portable_attention_params& p, const tl_task& task, int which, int row) {
  const OwnRow own(p.common.schedule, task, row);
  if (!own.has_room || own.position >= task.sequence.own.size) return nullptr;
  return static_cast<const Element*>(p.own[which].data) + own.offset_in(p.own[which], task);
}

template <class Element>
TL_DEVICE const Element* other_row(const tl_portable_attention_params& p, const tl_task& task, int which,
                                   const Step& step, int row) {
  if (step.first + row >= task.sequence.other.size) return nullptr;
  const tl_home home = tl_home_of(&p.common.schedule.sequences, &task.sequence, step.first + row);
  const tl_matrix& m = p.other[which];
  return static_cast<const Element*>(m.data) + home.batch * m.outer + (task.other_head + step.head) * m.inner +
         home.row * m.row;
}
