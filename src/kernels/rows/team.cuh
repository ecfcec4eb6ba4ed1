// The threads that share a row, and their reduction: by shuffles within a warp, through shared memory within a block,
// and through distributed shared memory within a cluster. The order is fixed, and every thread gets the same bits.
#pragma once

#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/math.cuh"
#include "kernels/ptx/reduce.cuh"

// What is known of some elements: a maximum, and a sum.
struct alignas(8) Tally {
  float max, sum;
};

// A maximum starts here and not at -inf, so that elements that are all -inf weigh exp(-inf) and not exp(NaN).
constexpr float kLeastMaximum = -3.4028234663852886e38f;
constexpr Tally kNoElements = {kLeastMaximum, 0};

// A merge joins two tallies, or those of a group of lanes.
struct MergeMaxima {
  TL_DEVICE Tally across(Tally t, int lanes) const { return {lanes_max(t.max, lanes), t.sum}; }
};
struct MergeSums {
  TL_DEVICE Tally join(Tally a, Tally b) const { return {a.max, a.sum + b.sum}; }
  TL_DEVICE Tally across(Tally t, int lanes) const { return {t.max, lanes_sum(t.sum, lanes)}; }
};

// Merges tallies whose sums are of 2^(rate (x - max)).
struct MergeOnline {
  float rate;

  // Subtracting first keeps the small differences between large values.
  TL_DEVICE float weight(float x, float max) const { return fast_exp2((x - max) * rate); }
  TL_DEVICE Tally raised(Tally t, float max) const { return {max, t.sum * weight(t.max, max)}; }

  TL_DEVICE Tally join(Tally a, Tally b) const {
    const float max = fmaxf(a.max, b.max);
    return {max, raised(a, max).sum + raised(b, max).sum};
  }
  TL_DEVICE Tally across(Tally t, int lanes) const {
    return MergeSums().across(raised(t, lanes_max(t.max, lanes)), lanes);
  }
};

class Team {
 public:
  static constexpr int kMostWarps = 32, kMostBlocks = 16;

  // 2^lane_shift neighbouring threads in each of `cluster` blocks, which is a power of two too.
  // Every thread of the block comes here, and to each reduction.
  TL_DEVICE Team(int lane_shift, int cluster) : lanes_(1 << lane_shift), cluster_(cluster) {
#if __CUDA_ARCH__ >= 900
    if (cluster_ == 1) return;
    if (threadIdx.x == 0) {
      for (int round = 0; round < kRounds; round++) barrier_init(barrier(round), 1);
      barrier_init_fence();
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");  // awaited only after the row's loads
#endif
  }

  // Reduces a few floats, such as a Tally. `round` counts a thread's reductions from 0. They take turns at two
  // scratches, so none waits for the one before.
  template <class Partial, class Merge>
  TL_DEVICE Partial reduce(int round, Partial tally, Merge merge) const {
    tally = merge.across(tally, min(lanes_, 32));
    if (lanes_ > 32) tally = merge.across(gather_warps(round, tally), lanes_ / 32);
#if __CUDA_ARCH__ >= 900
    if (cluster_ > 1) tally = merge.across(gather_blocks(round, tally), cluster_);
#endif
    return tally;
  }

  // Whether it holds for any of the teams that must make the same reductions as this one.
  TL_DEVICE bool any_in_step(bool holds) const {
    return lanes_ <= 32 ? __any_sync(kAllLanes, holds) : lanes_ == blockDim.x ? holds : __syncthreads_or(holds);
  }

  // A block must outlive what it has sent. So every thread calls the one after its last reduction, when it has heard
  // from all, and the other before it exits.
  TL_DEVICE void start_leaving() const {
#if __CUDA_ARCH__ >= 900
    if (cluster_ > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }
  TL_DEVICE void leave() const {
#if __CUDA_ARCH__ >= 900
    if (cluster_ > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
  }

 private:
  static constexpr int kRounds = 2;

  // Hands the tallies of the row's warps to consecutive lanes.
  template <class Partial>
  TL_DEVICE Partial gather_warps(uint32_t round, Partial tally) const {
    __shared__ Partial scratches[kRounds][kMostWarps];
    Partial* const tallies = scratches[round % kRounds];
    const int warp = threadIdx.x / 32, mask = lanes_ / 32 - 1;
    if (threadIdx.x % 32 == 0) tallies[warp] = tally;
    __syncthreads();
    return tallies[(warp & ~mask) + (threadIdx.x & mask)];
  }

#if __CUDA_ARCH__ >= 900
  static TL_DEVICE uint32_t barrier(uint32_t round) {
    __shared__ uint64_t barriers[kRounds];
    return shared_address(&barriers[round % kRounds]);
  }

  // Likewise for the cluster's blocks. Each block pushes its tally to all, so none reads from a block that has left.
  // None can push to a scratch that is still being read: it must first have heard from all in the round between.
  template <class Partial>
  TL_DEVICE Partial gather_blocks(uint32_t round, Partial tally) const {
    __shared__ Partial scratches[kRounds][kMostBlocks];
    Partial* const tallies = scratches[round % kRounds];
    if (round == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x == 0) barrier_expect(barrier(round), cluster_ * sizeof(Partial));
    if (threadIdx.x < cluster_) {
      const uint32_t mine = shared_address(&tallies[cluster_rank()]);
      uint32_t words[sizeof tally / 4];
      memcpy(words, &tally, sizeof tally);
#pragma unroll
      for (int w = 0; w < sizeof tally / 4; w++) send_word(mine + 4 * w, words[w], barrier(round), threadIdx.x);
    }
    barrier_wait_for_cluster(barrier(round), round / kRounds % 2);
    return tallies[threadIdx.x & (cluster_ - 1)];
  }
#endif

  const int lanes_, cluster_;
};
