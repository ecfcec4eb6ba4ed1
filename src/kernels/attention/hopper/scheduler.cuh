// The scheduler warp: it draws tasks, longest first, and turns them into the stream of steps. The queue is short, so a
// block draws its next task only as it nears the end of the last.
#pragma once

#include "kernels/attention/hopper/control.cuh"

// An order is published when the next is known, and so whether it finishes its task. One lane does the writing.
struct OrderWriter {
  RingPlace place;

  TL_DEVICE void draft(const Step& step, int task, int flags) const {
    if (lane_id() != 0) return;
    timeline_span("wait for room");
    control().queue.wait_until_empty(place);
    timeline_span("schedule");
    control().items[place.slot] = {step.first, uint16_t(step.head), uint8_t(task),
                                   uint8_t(flags | step.masked * Order::kMasked), step.mask};
  }

  TL_DEVICE void publish(int more_flags) {
    if (lane_id() == 0) control().items[place.slot].flags |= more_flags, control().queue.publish(place.slot);
    place.advance(kQueueDepth);
  }
};

// A task that sees nothing still has its zeros to store, so it gets one step, past the end of its sequence.
TL_DEVICE void write_steps(const tl_attention_schedule& s, int task, OrderWriter& writer) {
  Walk walk;
  walk.start(s, control().tasks[task]);
  int flags = Order::kStarts;
  for (Step step; __syncwarp(), walk.next(s, control().tasks[task], step); flags = 0) {
    if (!flags) writer.publish(step.masked ? 0 : Order::kInnerNext);
    writer.draft(step, task, flags);
  }
  if (flags) writer.draft({control().tasks[task].sequence.other.size, 0, true, 0}, task, flags);
  writer.publish(Order::kFinishes);
}

// Each block draws once for each task that it takes, so the counter wraps back to 0 with the last draw. The first task
// of a dense call is worked out while the previous kernel still runs.
TL_DEVICE void schedule_steps(const tl_hopper_attention_params& p, int tasks_kept) {
  const tl_attention_schedule& s = control().schedule;
  OrderWriter writer;
  int task = 0;
  if (tl_schedule_reads_memory(&p.common.schedule)) await_previous_kernel();
  for (int index = blockIdx.x; index < p.common.schedule.size;) {
    bool is_task = false;
    if (elect_one()) is_task = tl_task_at(&s, index, &control().tasks[task]);
    __syncwarp();
    if (__any_sync(kAllLanes, is_task)) write_steps(s, task, writer), task = (task + 1) % tasks_kept;
    await_previous_kernel();
    index = in_uniform_register(lane_id() == 0 ? gridDim.x + atomicInc(p.counter, s.size - 1) : 0);
  }
  writer.draft({}, task, Order::kStarts), writer.publish(Order::kEnd);
}
