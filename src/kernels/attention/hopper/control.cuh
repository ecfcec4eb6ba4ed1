// A block of attention on Hopper: how its shared memory is divided, and how its warps talk.
//
//   scheduler ──steps──▶ loaders ──tiles of other rows──▶ math warps ──slabs──▶ global memory
//
// The steps of all a block's tasks are one stream, so nothing drains between two tasks.
#pragma once

#include "kernels/attention/softmax_gradient.cuh"
#include "kernels/pipeline/queue.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/timeline.cuh"

constexpr int kMathWarps = 8, kMathThreads = 32 * kMathWarps;

// The third warpgroup has one warp for each of these jobs. The spare one stages statistics for a gradient by keys.
enum Role { kSchedulerWarp = kMathWarps, kLoaderWarp0, kLoaderWarp1, kSpareWarp };

// A step, and what it is to the stream.
struct __align__(16) Order {
  enum : uint8_t {
    kStarts = 1,    // a task; or with kEnd, it only lets the last one finish
    kFinishes = 2,  // a task
    kMasked = 4,
    kInnerNext = 8,  // the next step is of the same task, and is not masked
    kEnd = 16,
  };

  int first;
  uint16_t head;
  uint8_t task, flags;
  uint64_t mask;

  TL_DEVICE bool is(int flag) const { return flags & flag; }
  TL_DEVICE Step step() const { return {first, head, is(kMasked), mask}; }
};

TL_DEVICE bool is_work(const Order& order) { return !order.is(Order::kEnd); }

constexpr int kQueueDepth = 4, kMostStages = 6, kQueriesKept = 4;

struct Control {
  Ring<kQueueDepth> queue;
  Order items[kQueueDepth];
  Ring<kMostStages> others[2];
  Order orders[kMostStages];  // travel with others[0]
  Ring<2> own;
  Ring<2> slopes;                     // dS of both warpgroups, for dq
  StepQueries queries[kQueriesKept];  // of each step. They come with others[1], and stay until its dq has been added.
  // A copy, from which the compiler cannot work out more than the scheduler has registers for.
  tl_attention_schedule schedule;
  tl_task tasks[kQueueDepth + kMostStages + 3];  // with fewer stages, the last are never used
};

extern __shared__ __align__(1024) char shared_memory[];

TL_DEVICE Control& control() { return *reinterpret_cast<Control*>(shared_memory); }

// A tile of an operand is panels of 64 columns, in which each row is a swizzled line.
TL_DEVICE constexpr int panels_of(int width) { return (width + 63) / 64; }

// A kernel, as a row of its table gives it, and what follows from that.
template <int Dtype, int Sums, int Width0, int Width1, int Others>
struct Shape {
  static constexpr int kDtype = Dtype, kSums = Sums, kWidth0 = Width0, kWidth1 = Width1, kOthers = Others;
  static constexpr bool kByKeys = Sums > TL_SUMS_DQ, kAddsDq = Sums == TL_SUMS_ALL;
  static constexpr int kOwnOperands = Sums == TL_SUMS_OUT || Sums == TL_SUMS_DV ? 1 : 2;

  // Where there are registers for them, own rows are held there, which spares shared memory a third of its traffic.
  // Otherwise their tile is kept until its task finishes.
  static constexpr bool kHoldsOwn = Sums == TL_SUMS_OUT ? Width0 == 64 : Others == 64 && Sums == TL_SUMS_DQ;

  static constexpr int kOwnPanel = TL_ATTENTION_ROWS * kLineBytes, kOtherPanel = Others * kLineBytes;
  static constexpr int kOwnBytes = (panels_of(Width0) + (kOwnOperands - 1) * panels_of(Width1)) * kOwnPanel;
  static constexpr int kStageBytes = (panels_of(Width0) + panels_of(Width1)) * kOtherPanel;

  // The statistics, then the slabs, the slopes, the own tiles and the stages.
  static constexpr int kWarpSlabs = kAddsDq && Others == 64 ? 2 : 1;  // for its share of dq, if there is room
  static constexpr int kSlabsAt = (kByKeys && kWarpSlabs == 1 ? 6 : 3) * 1024;
  static constexpr int kSlopesAt = kSlabsAt + kMathWarps * kWarpSlabs * TL_SLAB_BYTES,
                       kSlopesBytes = Others / 64 * kOwnPanel;
  static constexpr int kOwnAt = kSlopesAt + (kAddsDq ? 2 * kSlopesBytes : 0),
                       kRoom = TL_ATTENTION_SHARED_BYTES - kOwnAt;
  static constexpr int kOwnTiles = !kHoldsOwn && 2 * kOwnBytes + 3 * kStageBytes <= kRoom ? 2 : 1;
  static constexpr int kFitting = (kRoom - kOwnTiles * kOwnBytes) / kStageBytes,
                       kStages = kFitting < kMostStages ? kFitting : kMostStages;
  static constexpr int kStatisticsAt = kSlabsAt - (kByKeys ? kStages * ColumnStatistics<Others>::kBytes : 0);

  // The scheduler is never further ahead of the math warps than the queue and a ring hold, so tasks need no barriers.
  static constexpr int kTasksKept = kQueueDepth + kStages + 3;
  static_assert(sizeof(Control) - (kMostStages - kStages) * sizeof(tl_task) <= kStatisticsAt && kStages >= 2 &&
                    (!kAddsDq || kStages == 3),
                "it must fit");

  static TL_DEVICE uint32_t at(int bytes) { return shared_address(shared_memory) + bytes; }
  static TL_DEVICE uint32_t slab(int warp) { return at(kSlabsAt + warp * kWarpSlabs * TL_SLAB_BYTES); }
  static TL_DEVICE uint32_t slopes(int slot) { return at(kSlopesAt + slot * kSlopesBytes); }
  static TL_DEVICE ColumnStatistics<Others> statistics(int slot) {
    return {at(kStatisticsAt + slot * ColumnStatistics<Others>::kBytes)};
  }
  static TL_DEVICE uint32_t own_tile(int which, int slot) {
    return at(kOwnAt + slot * kOwnBytes + which * panels_of(Width0) * kOwnPanel);
  }
  static TL_DEVICE uint32_t other_tile(int which, int slot) {
    return at(kOwnAt + kOwnTiles * kOwnBytes + slot * kStageBytes + which * panels_of(Width0) * kOtherPanel);
  }
};

template <class S>
TL_DEVICE void init_barriers() {
  Control& c = control();
  const int slot = lane_id();
  if (slot < kQueueDepth) c.queue.init(slot, 1, 32 * (S::kByKeys ? 3 : 2));
  if (slot < S::kStages) c.others[0].init(slot, 1, kMathThreads);
  if (slot < S::kStages) c.others[1].init(slot, S::kByKeys ? 1 + 32 : 1, kMathThreads);
  if (slot < S::kOwnTiles) c.own.init(slot, S::kOwnOperands, kMathThreads);
  if (slot < 2 && S::kAddsDq) c.slopes.init(slot, kMathThreads, kMathThreads);
  barrier_init_fence();
}

// A warp's reads of the arguments miss one after another, so each math warp takes a few.
TL_DEVICE void copy_schedule(const tl_attention_schedule& from) {
  constexpr int kWords = sizeof from / sizeof(int), kEach = (kWords + kMathWarps - 1) / kMathWarps;
  const int word = threadIdx.x / 32 * kEach + threadIdx.x % 32;
  if (threadIdx.x % 32 < kEach && word < kWords) ((int*)&control().schedule)[word] = ((const int*)&from)[word];
}
