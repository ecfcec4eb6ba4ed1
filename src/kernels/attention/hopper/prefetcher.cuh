// Decoding goes at the speed of memory, which would idle until the previous kernel has ended. So a spare warp guesses
// the block's first steps, and brings them into L2. That kernel may yet change the positions, so a bad one goes
// unheard.
#pragma once

#include "kernels/attention/hopper/loader.cuh"

struct Guess {
  tl_attention_schedule schedule;
  tl_task task;
  tl_bad_position unheard;
};

template <class S>
TL_DEVICE void prefetch_first_steps(const tl_hopper_attention_params& p) {
  static_assert(sizeof(Control) + sizeof(Guess) <= S::kSlabsAt, "it must fit");
  Guess& guess = *reinterpret_cast<Guess*>(&control() + 1);
  const tl_attention_schedule& s = guess.schedule;
  for (int i = lane_id(); i < sizeof s / sizeof(int); i += 32) ((int*)&s)[i] = ((const int*)&control().schedule)[i];
  __syncwarp();
  bool is_task = false;
  if (elect_one()) {
    guess.schedule.sequences.alarm.report = &guess.unheard;
    is_task = tl_task_at(&s, blockIdx.x, &guess.task);
  }
  __syncwarp();
  if (!__any_sync(kAllLanes, is_task)) return;
  Walk walk;
  Step step;
  walk.start(s, guess.task);
  for (int left = p.prefetched; __syncwarp(), left > 0 && walk.next(s, guess.task, step); left--) {
#pragma unroll 1
    for (int which = 0; which < 2; which++) {
      const OtherPart<S> part(p, s.sequences, guess.task, which, step.first);
      if (part.exists()) part.box(p, which, guess.task.other_head).prefetch();
    }
  }
}
