// A warp's 16 rows of a task's tile. A lane has a part in two of them, in the layout of Accumulators.
#pragma once

#include "kernels/attention/walk.cuh"
#include "kernels/fragment/limits.cuh"

// One row of a tile, which takes 2^shift rows from each of its heads.
struct OwnRow {
  int head, position;  // in the tensors; in its sequence
  bool has_room;       // a result has such a row

  TL_DEVICE OwnRow(const tl_attention_schedule& s, const tl_task& task, int row)
      : head(task.own_head + (row >> s.shift)),
        position(task.first + (row & ((1 << s.shift) - 1))),
        has_room(row >> s.shift < task.own_heads && position < task.sequence.own.room) {}

  // In elements.
  TL_DEVICE int64_t offset_in(const tl_matrix& m, const tl_task& task) const {
    return task.sequence.batch * m.outer + head * m.inner + (task.sequence.own.start + position) * m.row;
  }

  // Of a query, in the lse and the deltas.
  TL_DEVICE int64_t number(const tl_sequences& all, const tl_task& task) const {
    return (int64_t(task.sequence.batch) * all.heads + head) * all.queries + task.sequence.own.start + position;
  }
};

struct Strip {
  const tl_attention_params& p;
  const tl_task& task;  // best in shared memory: it is reread at need, which costs no registers
  int top;              // its first row in the tile

  TL_DEVICE OwnRow row(int within) const { return {p.schedule, task, top + within}; }

  // `half` is 0 or 1.
  TL_DEVICE OwnRow lane_row(int half) const { return row(lane_id() / 4 + 8 * half); }
};

// The lane's row that value i of a strip lies in, and its column less the lane's first.
TL_DEVICE constexpr int half_of(int i) { return i / 2 % 2; }
TL_DEVICE constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }
