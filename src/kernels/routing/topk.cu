// The k largest of a row, by a tournament. A warp holds a chunk of up to 32 × 32 keys in shared memory, and each lane
// knows the best of those that it loaded. A round takes the best of the lanes, and then the whole warp finds that
// lane's next best, a key each. So a round is three warp reductions, however long the chunk is.
#include "abi/routing.h"
#include "kernels/rows/mixed.cuh"

// Keys order as their floats do, with -0 equal to 0 and NaN above all. None is 0, which stands for no element.
TL_DEVICE uint32_t key_of(float x) {
  const uint32_t bits = __float_as_uint(__fadd_rn(x, 0));
  return x != x ? ~0u : bits ^ (uint32_t(int(bits) >> 31) | 1u << 31);
}

template <class Element>
TL_DEVICE Element* row_of(const tl_topk_problem& problem, const tl_row_operand& operand, int64_t row) {
  return static_cast<Element*>(operand.data) + tl_row_start(&problem.rows, &operand, row);
}

class Tournament {
 public:
  // The element at place p is the lane p % 32's, and lies in line p / 32.
  template <class Element>
  TL_DEVICE Tournament(const Element* x, int dtype, int length) : lines_((length + 31) / 32) {
    constexpr int kAtOnce = 8;
#pragma unroll 1
    for (int first = 0; first < lines_; first += kAtOnce) {
      Element bits[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; i++) bits[i] = x[min((first + i) * 32 + lane_, length - 1)];
#pragma unroll
      for (int i = 0; i < kAtOnce; i++) {
        const int line = first + i, place = line * 32 + lane_;
        const uint32_t key = place < length ? key_of(decode(bits[i], dtype)) : 0;
        slot(line, lane_) = key;
        if (key > best_) best_ = key, best_place_ = place;
      }
    }
    __syncwarp();
  }

  // Takes out the largest element, the first of equals, and gives its place.
  TL_DEVICE int take() {
    const uint32_t top = __reduce_max_sync(kAllLanes, best_);
    const int place = __reduce_min_sync(kAllLanes, best_ == top ? best_place_ : TL_TOPK_CHUNK), winner = place % 32;
    if (lane_ == place / 32) slot(lane_, winner) = 0;
    const uint32_t key = lane_ < lines_ ? slot(lane_, winner) : 0, next = __reduce_max_sync(kAllLanes, key);
    const int line = __ffs(__ballot_sync(kAllLanes, key == next)) - 1;
    if (lane_ == winner) best_ = next, best_place_ = line * 32 + winner;
    return place;
  }

 private:
  // The odd width spreads a lane's keys over all banks.
  static TL_DEVICE uint32_t& slot(int line, int lane) {
    __shared__ uint32_t keys[TL_TOPK_THREADS / 32][32][33];
    return keys[threadIdx.x / 32][line][lane];
  }

  const int lane_ = threadIdx.x % 32, lines_;
  uint32_t best_ = 0;
  int best_place_ = 0;
};

// The elements of x's rows are adjacent.
template <class Element>
TL_DEVICE void topk(const tl_topk_problem& problem) {
  const uint64_t task = uint64_t(blockIdx.x) * (TL_TOPK_THREADS / 32) + warp_id();
  const int64_t row = task / problem.chunks;
  const int chunk = task - row * problem.chunks, start = chunk * TL_TOPK_CHUNK, lane = threadIdx.x % 32;
  const int length = min(problem.rows.columns - start, int64_t(TL_TOPK_CHUNK)), k = min(problem.k, length);
  wait_for_previous_kernel();
  if (row >= problem.rows.count) return;

  const Element* x = row_of<Element>(problem, problem.x, row) + start;
  const int* origins = row_of<int>(problem, problem.origins, row) + start;
  Element* values = row_of<Element>(problem, problem.values, row) + chunk * problem.k;
  int* positions = row_of<int>(problem, problem.positions, row) + chunk * problem.k;
  Tournament tournament(x, sizeof(Element) == 4 ? TL_F32 : problem.x.dtype == TL_BF16 ? TL_BF16 : TL_F16, length);
#pragma unroll 1
  for (int first = 0; first < k; first += 32) {
    int place = 0;
#pragma unroll 1
    for (int rank = first; rank < min(first + 32, k); rank++) {
      const int taken = tournament.take();
      if (rank == first + lane) place = taken;
    }
    const Element value = x[place];
    const int position = problem.origins.data ? origins[place] : start + place;
    if (first + lane < k) values[first + lane] = value, positions[first + lane] = position;
  }
}

#define TL_TOPK_KERNEL extern "C" __global__ void __launch_bounds__(TL_TOPK_THREADS)

TL_TOPK_KERNEL topk_16(const __grid_constant__ tl_topk_problem problem) { topk<uint16_t>(problem); }
TL_TOPK_KERNEL topk_32(const __grid_constant__ tl_topk_problem problem) { topk<uint32_t>(problem); }
