// A stable radix sort of positions, and what route and index_add make of it. Each block, and each warp in it, takes a
// run of neighbouring entries. An entry's new place is then the count of all entries with a lesser digit, and of those
// with its own digit in earlier blocks, earlier warps and earlier lanes. Only counts are added atomically, so the order
// is fixed.
#include "kernels/glue/thread.cuh"
#include "kernels/routing/watch.cuh"
#include "reference/routing.h"

constexpr int kWarps = TL_SORT_THREADS / 32;

// Calls f(entry, digit, whether there is an entry) in all lanes, for each 32 of the warp's run in turn.
template <class F>
TL_DEVICE void each_entry(const tl_sort_pass& pass, F f) {
  Watch positions(pass.positions);
  const int64_t begin = int64_t(blockIdx.x * kWarps + threadIdx.x / 32) * pass.warp_share;
  const int64_t end = min(begin + pass.warp_share, int64_t(pass.positions.count));
#pragma unroll 1
  for (int64_t first = begin; first < end; first += 32 * TL_SORT_BATCH) {
    const auto place = [&](int i) { return first + 32 * i + threadIdx.x % 32; };
    uint64_t entries[TL_SORT_BATCH];
    if (pass.from) {
#pragma unroll
      for (int i = 0; i < TL_SORT_BATCH; i++) entries[i] = pass.from[min(place(i), end - 1)];
    } else {
#pragma unroll
      for (int i = 0; i < TL_SORT_BATCH; i++) entries[i] = tl_entry_of(positions.at(min(place(i), end - 1)), place(i));
    }
#pragma unroll
    for (int i = 0; i < TL_SORT_BATCH; i++) {
      f(entries[i], tl_entry_value(entries[i]) >> pass.shift & (TL_SORT_DIGITS - 1), place(i) < end);
    }
  }
}

TL_DEVICE void count_digits(const tl_sort_pass& pass, int* counts) {
  each_entry(pass, [&](uint64_t, int digit, bool exists) {
    if (exists) atomicAdd(&counts[digit], 1);
  });
}

// The sum of x over the threads before this one.
TL_DEVICE int sum_before(int x) {
  __shared__ int totals[kWarps];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int sum = x;
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    const int other = __shfl_up_sync(kAllLanes, sum, apart);
    if (lane >= apart) sum += other;
  }
  if (lane == 31) totals[warp] = sum;
  __syncthreads();
#pragma unroll
  for (int other = 0; other < kWarps; other++) sum += other < warp ? totals[other] : 0;
  return sum - x;
}

// The lanes that have an entry with this digit. The instruction for it takes longer the more digits differ.
TL_DEVICE uint32_t lanes_with(int digit, bool exists) {
  uint32_t lanes = __ballot_sync(kAllLanes, exists);
#pragma unroll
  for (int bit = 1; bit < TL_SORT_DIGITS; bit *= 2) {
    const uint32_t set = __ballot_sync(kAllLanes, digit & bit);
    lanes &= digit & bit ? set : ~set;
  }
  return lanes;
}

static_assert(TL_SORT_THREADS == TL_GLUE_THREADS, "a thread stands for a digit");

TL_GLUE_KERNEL sort_count(const __grid_constant__ tl_sort_pass pass) {
  __shared__ int counts[TL_SORT_DIGITS];
  counts[threadIdx.x] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  count_digits(pass, counts);
  __syncthreads();
  pass.counts[blockIdx.x * TL_SORT_DIGITS + threadIdx.x] = counts[threadIdx.x];
}

TL_GLUE_KERNEL sort_scatter(const __grid_constant__ tl_sort_pass pass) {
  __shared__ int next[kWarps][TL_SORT_DIGITS];  // each warp's counts, and then where its next entry of a digit goes
  int* const own = next[threadIdx.x / 32];
#pragma unroll
  for (int warp = 0; warp < kWarps; warp++) next[warp][threadIdx.x] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  count_digits(pass, own);

  int total = 0, place = 0;
#pragma unroll 16
  for (int block = 0; block < (pass.counts ? gridDim.x : 0); block++) {
    const int count = pass.counts[block * TL_SORT_DIGITS + threadIdx.x];
    total += count, place += block < blockIdx.x ? count : 0;
  }
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < kWarps; warp++) total += pass.counts ? 0 : next[warp][threadIdx.x];
  place += sum_before(total);
#pragma unroll
  for (int warp = 0; warp < kWarps; warp++) {
    const int count = next[warp][threadIdx.x];
    next[warp][threadIdx.x] = place, place += count;
  }
  __syncthreads();

  each_entry(pass, [&](uint64_t entry, int digit, bool exists) {
    const uint32_t alike = lanes_with(digit, exists);
    const int first = own[digit], rank = __popc(alike & ((1u << threadIdx.x % 32) - 1));
    __syncwarp();
    if (exists && rank == 0) own[digit] = first + __popc(alike);
    __syncwarp();
    if (exists) pass.to[first + rank] = entry;
  });
}

TL_GLUE_KERNEL route_sorted(const __grid_constant__ tl_route_problem problem) {
  wait_for_previous_kernel();
  if (thread_number() <= problem.pairs) tl_route_element(&problem, thread_number());
}

TL_GLUE_KERNEL group_sorted(const __grid_constant__ tl_grouping_problem problem) {
  wait_for_previous_kernel();
  if (thread_number() <= problem.count) tl_grouping_element(&problem, thread_number());
}
